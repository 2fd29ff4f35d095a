# SYNTHIA to Cityscapes: DACS on the small model at reduced resolution, for a laptop.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/synthia_to_cityscapes.py",
    "../_base_/students/r18.py",
    "../_base_/methods/dacs.py",
    "../_base_/schedules/adamw_1k.py",
]
streams = dict(
    source=dict(dataset=dict(scale=(640, 380)), crop_size=(256, 256)),
    target=dict(dataset=dict(scale=(512, 256)), crop_size=(256, 256), margins=(8, 60)),
)
domains = dict(cityscapes=dict(scale=(512, 256)))
train_cfg = dict(max_iters=10_000, val_interval=2000)
