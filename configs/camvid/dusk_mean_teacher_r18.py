# The `dusk` protocol on the small model: mean teacher.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_dusk.py",
    "../_base_/students/r18.py",
    "../_base_/methods/mean_teacher.py",
    "../_base_/schedules/adamw_1k.py",
]
learner = dict(objectives=dict(consistency=dict(ramp_steps=200)))
