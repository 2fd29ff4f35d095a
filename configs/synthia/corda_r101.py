# SYNTHIA to Cityscapes: CorDA on both datasets' depth maps.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/synthia_to_cityscapes.py",
    "../_base_/students/depth_gated_r101.py",
    "../_base_/methods/corda.py",
    "../_base_/schedules/sgd_250k.py",
]
model = dict(decode_head=dict(depth_outputs=2))
streams = dict(source=dict(dataset=dict(depth=True)), target=dict(dataset=dict(depth=True)))
