# ParseNet on a dilated VGG-16.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(type="DilatedVGG16", pretrained="timm/vgg16.tv_in1k"),
    decode_head=dict(type="ParseNetHead", in_channels=1024),
)
