# GTA5 to Cityscapes: ClassMix within the target, on DAFormer's network and schedule.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes.py",
    "../_base_/students/daformer_mitb5.py",
    "../_base_/methods/classmix.py",
    "../_base_/schedules/adamw_40k.py",
]
