# GTA5 to Cityscapes: DACS with STDC1 as the student. The settings are not tuned.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes.py",
    "../_base_/students/stdc1.py",
    "../_base_/methods/dacs.py",
    "../_base_/schedules/adamw_40k.py",
]
optim_wrapper = dict(optimizer=dict(lr=2e-4))
