# BiSeNetV2 with its four booster heads. It has no pretrained weights.
_base_ = "_imagenet_input.py"
_fcn_head = dict(type="FCNHead", concat_input=False, norm_cfg=dict(type="BN"))
model = dict(
    backbone=dict(type="BiSeNetV2"),
    decode_head=dict(_fcn_head, in_channels=128, in_index=0, channels=1024, num_convs=1),
    auxiliary_head=[
        dict(_fcn_head, in_channels=16, in_index=1, channels=16),
        dict(_fcn_head, in_channels=32, in_index=2, channels=64),
        dict(_fcn_head, in_channels=64, in_index=3, channels=256),
        dict(_fcn_head, in_channels=128, in_index=4, channels=1024),
    ],
)
