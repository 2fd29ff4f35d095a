# Cityscapes with its disparity as a fourth input channel.
_base_ = "swiftnet_r18.py"
_encoder = dict(type="TIMMBackbone", model_name="resnet18.a1_in1k", out_indices=(1, 2, 3, 4))
model = dict(
    data_preprocessor=dict(type="RGBDPreProcessor"),
    backbone=dict(_delete_=True, type="EarlyFusion", encoder=_encoder),
)
streams = dict(source=dict(dataset=dict(depth=True)))
domains = dict(cityscapes=dict(depth=True), without_depth=dict(name="cityscapes", split="val", depth=False))
