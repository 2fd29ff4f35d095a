# A quarter-width ResNet-18 with no pretrained weights, for the demo.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(type="ResNet", depth=18, stem_channels=16, base_channels=16),
    decode_head=dict(
        type="SegformerHead",
        in_channels=[16, 32, 64, 128],
        in_index=[0, 1, 2, 3],
        channels=32,
        norm_cfg=dict(type="BN"),
    ),
)
