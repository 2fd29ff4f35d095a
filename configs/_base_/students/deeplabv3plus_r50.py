# DeepLabV3+ on ResNet-50 at output stride 16.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(type="TIMMBackbone", model_name="resnet50.a1_in1k", out_indices=(1, 4), output_stride=16),
    decode_head=dict(
        type="DepthwiseSeparableASPPHead",
        in_channels=2048,
        in_index=1,
        channels=256,
        dilations=(1, 6, 12, 18),
        c1_in_channels=256,
        c1_channels=48,
        norm_cfg=dict(type="BN"),
    ),
)
