# Cityscapes with its disparity: S-Conv.
_base_ = "early_fusion_r18.py"
model = dict(backbone=dict(type="DepthGuided", operator=dict(type="SConv")))
