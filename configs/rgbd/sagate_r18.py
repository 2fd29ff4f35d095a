# Cityscapes with its disparity: SA-Gate's fusion, on HHA.
_base_ = "early_fusion_r18.py"
model = dict(backbone=dict(type="TwoStream", fusion=dict(type="SAGateFusion"), hha=True))
