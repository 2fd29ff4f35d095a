# LinkNet on ResNet-18.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(type="TIMMBackbone", model_name="resnet18.a1_in1k", out_indices=(1, 2, 3, 4)),
    decode_head=dict(type="LinkNetHead", in_channels=[64, 128, 256, 512]),
)
