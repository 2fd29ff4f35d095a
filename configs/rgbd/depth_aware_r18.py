# Cityscapes with its disparity: depth-aware convolutions.
_base_ = "early_fusion_r18.py"
model = dict(backbone=dict(type="DepthGuided", operator=dict(type="DepthAwareConv")))
