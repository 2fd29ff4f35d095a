# Cityscapes to ACDC: DAFormer with its published settings.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/cityscapes_to_acdc.py",
    "../_base_/students/daformer_mitb5.py",
    "../_base_/methods/daformer.py",
    "../_base_/schedules/adamw_40k.py",
]
streams = dict(source=dict(sampler=dict(type="RareClassSampling")))
