# GTA5 to Cityscapes: DACS with BiSeNetV2 as the student. The settings are not tuned.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes.py",
    "../_base_/students/bisenetv2.py",
    "../_base_/methods/dacs.py",
    "../_base_/schedules/adamw_40k.py",
]
optim_wrapper = dict(optimizer=dict(lr=1e-3), paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=1.0))))
