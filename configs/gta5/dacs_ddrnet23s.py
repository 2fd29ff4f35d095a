# GTA5 to Cityscapes: DACS with DDRNet-23-slim as the student. The settings are not tuned.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes.py",
    "../_base_/students/ddrnet23s.py",
    "../_base_/methods/dacs.py",
    "../_base_/schedules/adamw_40k.py",
]
optim_wrapper = dict(optimizer=dict(lr=2e-4))
