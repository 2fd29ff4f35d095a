# Cityscapes to ACDC without adaptation.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/cityscapes_to_acdc.py",
    "../_base_/students/daformer_mitb5.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_40k.py",
]
streams = dict(target=None)
