# GTA5 to Cityscapes: SAC with its published settings. Batch sizes are summed over its four GPUs.
# The authors stop both stages manually, so the step counts are dalab's choice.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes_whole.py",
    "../_base_/students/deeplabv2_r101.py",
    "../_base_/methods/sac.py",
]
model = dict(backbone=dict(norm_cfg=dict(requires_grad=True)))
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=2.5e-4, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=10.0)), bias_lr_mult=2.0),
)
train_cfg = dict(max_iters=40_000, val_interval=4000)
_crop_options = dict(crop_size=(640, 640), zoom=(0.5, 2.0), batch_size=12)
stages = dict(
    source=dict(streams=dict(source=_crop_options, target=_crop_options)),
    adapt=dict(streams=dict(source=dict(crop_size=(512, 1024), batch_size=8), target=dict(batch_size=2))),
)
