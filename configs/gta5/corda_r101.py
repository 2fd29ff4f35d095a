# GTA5 to Cityscapes: CorDA. First run `dalab depth $DALAB_DATA/gta5/images --out work_dirs/gta5_depth`.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes.py",
    "../_base_/students/depth_gated_r101.py",
    "../_base_/methods/corda.py",
    "../_base_/schedules/sgd_250k.py",
]
model = dict(decode_head=dict(depth_outputs=2))
streams = dict(
    source=dict(dataset=dict(depth="work_dirs/gta5_depth/depth")), target=dict(dataset=dict(depth=True))
)
