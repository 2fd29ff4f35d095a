# The `sim` protocol on the small model: DACS.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_sim.py",
    "../_base_/students/r18.py",
    "../_base_/methods/dacs.py",
    "../_base_/schedules/adamw_1k.py",
]
