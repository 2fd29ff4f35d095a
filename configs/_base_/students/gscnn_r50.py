# Gated-SCNN on ResNet-50 at output stride 8.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(
        type="WithImage", encoder=dict(type="TIMMBackbone", model_name="resnet50.a1_in1k", output_stride=8)
    ),
    decode_head=dict(type="GatedShapeHead", in_channels=[3, 64, 256, 512, 1024, 2048]),
)
