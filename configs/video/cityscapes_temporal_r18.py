# Cityscapes' labels, and temporal consistency on its unlabelled sequences. Not tuned.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/cityscapes_few.py",
    "../_base_/students/r18.py",
    "../_base_/methods/temporal_consistency.py",
    "../_base_/schedules/adamw_40k.py",
]
streams = dict(
    source=dict(dataset=dict(subset=None)),
    target=dict(type="PairStream", dataset=dict(split="train_sequence")),
)
