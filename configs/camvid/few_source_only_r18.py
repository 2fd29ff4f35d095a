# The `few` protocol on the small model: supervised only.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_few.py",
    "../_base_/students/r18.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_1k.py",
]
streams = dict(target=None)
