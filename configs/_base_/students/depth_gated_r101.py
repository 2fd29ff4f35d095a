# The dilated ResNet-101 with two ASPP branches, for classes and for depth.
_base_ = "deeplabv2_r101.py"
_trunk = dict(
    type="ASPPHead",
    in_channels=2048,
    in_index=3,
    channels=256,
    dilations=(1, 6, 12, 18),
    norm_cfg=dict(type="BN"),
)
model = dict(decode_head=dict(_delete_=True, type="DepthGatedHead", trunk=_trunk))
