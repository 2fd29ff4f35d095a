# The small model on all of CamVid's labelled `train` frames: the teacher for the video measurements.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_full.py",
    "../_base_/students/r18.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_1k.py",
]
train_cfg = dict(max_iters=2000, val_interval=2000)
