# The `few` protocol on the small model: half of a labelled frame's classes, pasted onto an unlabelled one.
# For ClassMix between two unlabelled frames, use `methods/classmix.py`.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_few.py",
    "../_base_/students/r18.py",
    "../_base_/methods/dacs.py",
    "../_base_/schedules/adamw_1k.py",
]
