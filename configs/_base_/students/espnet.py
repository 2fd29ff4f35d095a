# ESPNet. It has no pretrained weights.
_base_ = "_imagenet_input.py"
model = dict(backbone=dict(type="ESPNet"), decode_head=dict(type="ESPNetHead"))
