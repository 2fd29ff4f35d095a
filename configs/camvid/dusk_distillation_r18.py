# The `dusk` protocol on the small model, distilled from a finished run.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_dusk.py",
    "../_base_/students/r18.py",
    "../_base_/methods/distillation.py",
    "../_base_/schedules/adamw_1k.py",
]
