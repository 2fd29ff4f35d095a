# Cityscapes with 1/8 of its labels: supervised only, on ClassMix's network and schedule.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/cityscapes_few.py",
    "../_base_/students/deeplabv2_r101.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/sgd_250k.py",
]
streams = dict(source=dict(crop_size=(512, 1024)), target=None)
train_cfg = dict(max_iters=40_000, val_interval=4000)
