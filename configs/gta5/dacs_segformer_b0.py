# GTA5 to Cityscapes: DACS with SegFormer-B0 as the student. The settings are not tuned.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes.py",
    "../_base_/students/segformer_b0.py",
    "../_base_/methods/dacs.py",
    "../_base_/schedules/adamw_40k.py",
]
