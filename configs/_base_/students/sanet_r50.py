# SANet on ResNet-50 at output stride 8.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(
        type="TIMMBackbone", model_name="resnet50.a1_in1k", out_indices=(1, 2, 3, 4), output_stride=8
    ),
    decode_head=dict(type="SANetHead", in_channels=[256, 512, 1024, 2048]),
)
