# SegFormer-B0.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(type="MiT", variant="b0", pretrained="nvidia/mit-b0"),
    decode_head=dict(
        type="SegformerHead",
        in_channels=[32, 64, 160, 256],
        in_index=[0, 1, 2, 3],
        channels=256,
        norm_cfg=dict(type="BN"),
    ),
)
