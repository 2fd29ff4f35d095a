# ENet. It has no pretrained weights.
_base_ = "_imagenet_input.py"
model = dict(backbone=dict(type="ENet"), decode_head=dict(type="ENetHead"))
