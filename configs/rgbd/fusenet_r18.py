# Cityscapes with its disparity: FuseNet's fusion.
_base_ = "early_fusion_r18.py"
model = dict(backbone=dict(type="TwoStream", fusion=dict(type="SumFusion")))
