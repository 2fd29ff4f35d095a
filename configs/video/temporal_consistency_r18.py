# CamVid's labels, and temporal consistency on the videos or frame directories in `videos`.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_full.py",
    "../_base_/students/r18.py",
    "../_base_/methods/temporal_consistency.py",
    "../_base_/schedules/adamw_1k.py",
]
streams = dict(
    source=dict(batch_size=2),
    target=dict(
        type="PairStream",
        dataset=dict(images="videos", labelled=False, scale=(640, 360)),
        crop_size=(224, 224),
        batch_size=1,
    ),
)
