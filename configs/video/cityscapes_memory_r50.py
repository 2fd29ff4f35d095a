# Cityscapes with memory attention (TMANet) on the two frames before each labelled one. Not tuned.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/cityscapes_few.py",
    "../_base_/students/deeplabv3plus_r50.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_40k.py",
]
model = dict(neck=dict(type="MemoryAttentionNeck", in_channels=2048, frames=2))
_clip_dataset = dict(name="cityscapes", split="train_sequence")
streams = dict(
    source=dict(type="ClipStream", frames=2, context=_clip_dataset, dataset=dict(subset=None)), target=None
)
