# DeepLabV3+ on all of CamVid's labelled `train` frames: a larger teacher for the video measurements.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_full.py",
    "../_base_/students/deeplabv3plus_r50.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_1k.py",
]
