# HRDA: DAFormer's network on a half-resolution context crop and a 512x512 detail crop, fused by a learned
# scale attention.
_base_ = "_imagenet_input.py"
_head_options = dict(
    in_channels=[64, 128, 320, 512], in_index=[0, 1, 2, 3], channels=256, norm_cfg=dict(type="BN")
)
model = dict(
    backbone=dict(type="HRDAEncoder", encoder=dict(type="MiT", variant="b5", pretrained="nvidia/mit-b5")),
    decode_head=dict(
        type="HRDAHead",
        head=dict(type="DAFormerHead", **_head_options),
        attention=dict(type="SegformerHead", **_head_options),
    ),
    test_cfg=dict(mode="slide", crop_size=(1024, 1024), stride=(512, 512)),
)
