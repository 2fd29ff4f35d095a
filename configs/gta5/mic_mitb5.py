# GTA5 to Cityscapes: MIC on DAFormer, with its published settings.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes.py",
    "../_base_/students/daformer_mitb5.py",
    "../_base_/methods/mic.py",
    "../_base_/schedules/adamw_40k.py",
]
streams = dict(source=dict(sampler=dict(type="RareClassSampling")))
