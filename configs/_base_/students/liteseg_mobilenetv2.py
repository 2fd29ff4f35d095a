# LiteSeg on MobileNetV2.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(type="TIMMBackbone", model_name="mobilenetv2_100.ra_in1k", out_indices=(1, 4)),
    decode_head=dict(type="LiteSegHead", in_channels=[24, 320]),
)
