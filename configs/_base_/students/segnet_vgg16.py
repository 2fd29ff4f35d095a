# SegNet.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(type="VGG16", pretrained="timm/vgg16_bn.tv_in1k", norm_cfg=dict(type="BN"), corners=True),
    decode_head=dict(type="SegNetHead"),
)
