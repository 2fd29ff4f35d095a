# The keyframes, and temporal consistency on the whole clip.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_clip.py",
    "../_base_/students/r18.py",
    "../_base_/methods/temporal_consistency.py",
    "../_base_/schedules/adamw_1k.py",
]
streams = dict(
    target=dict(
        type="PairStream",
        dataset=dict(name="camvid", split="val", labelled=False),
        crop_size=(224, 224),
        batch_size=1,
    )
)
