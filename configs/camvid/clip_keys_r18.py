# The `clip` protocol on the small model: its four keyframes alone.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_clip.py",
    "../_base_/students/r18.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_1k.py",
]
