# The small model: ResNet-18 with a 64-channel SegFormer head.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(type="TIMMBackbone", model_name="resnet18.a1_in1k", out_indices=(1, 2, 3, 4)),
    decode_head=dict(
        type="SegformerHead",
        in_channels=[64, 128, 256, 512],
        in_index=[0, 1, 2, 3],
        channels=64,
        norm_cfg=dict(type="BN"),
        # No dropout, and torch's default initialisation. MMSeg's defaults (large weights before each
        # norm, a near-zero classifier) learn the small classes too slowly for a short schedule.
        dropout_ratio=0.0,
        init_cfg=dict(
            type="Kaiming",
            layer="Conv2d",
            a=5**0.5,
            distribution="uniform",
            mode="fan_in",
            nonlinearity="leaky_relu",
        ),
    ),
)
