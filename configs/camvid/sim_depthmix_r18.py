# The `sim` protocol on the small model: DepthMix, with depth estimated from the labels.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_sim.py",
    "../_base_/students/r18.py",
    "../_base_/methods/cross_depthmix.py",
    "../_base_/schedules/adamw_1k.py",
]
