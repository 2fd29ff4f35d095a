# DAFormer's network: MiT-B5 with the context-aware fusion head.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(type="MiT", variant="b5", pretrained="nvidia/mit-b5"),
    decode_head=dict(
        type="DAFormerHead",
        in_channels=[64, 128, 320, 512],
        in_index=[0, 1, 2, 3],
        channels=256,
        norm_cfg=dict(type="BN"),
    ),
)
