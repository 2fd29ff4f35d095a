# CamVid's labels, and those of `dalab pseudo-label ... --out work_dirs/pseudo_labels`.
# For the next round, label the video again with this run.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_full.py",
    "../_base_/students/r18.py",
    "../_base_/methods/naive_student.py",
    "../_base_/schedules/adamw_1k.py",
]
streams = dict(
    pseudo=dict(
        dataset=dict(
            images="work_dirs/pseudo_labels/images", labels="work_dirs/pseudo_labels/labels", scale=(640, 360)
        ),
        crop_size=(224, 224),
        zoom=(0.75, 1.5),
    ),
)
train_cfg = dict(max_iters=2000, val_interval=2000)
