# STDC1 with its two auxiliary heads and its detail head.
_base_ = "_imagenet_input.py"
_model_zoo_url = "https://mmassets.onedl.ai/mmsegmentation/v0.5/"
_fcn_head = dict(type="FCNHead", num_convs=1, concat_input=False, norm_cfg=dict(type="BN"))
model = dict(
    backbone=dict(
        type="STDCContextPathNet",
        backbone_cfg=dict(
            type="STDCNet",
            stdc_type="STDCNet1",
            in_channels=3,
            channels=(32, 64, 256, 512, 1024),
            bottleneck_type="cat",
            norm_cfg=dict(type="BN"),
            act_cfg=dict(type="ReLU"),
            init_cfg=dict(
                type="Pretrained", checkpoint=_model_zoo_url + "pretrain/stdc/stdc1_20220308-5368626c.pth"
            ),
        ),
        ffm_cfg=dict(in_channels=384, out_channels=256, scale_factor=4),
    ),
    decode_head=dict(_fcn_head, in_channels=256, in_index=3, channels=256, align_corners=True),
    auxiliary_head=[
        dict(_fcn_head, in_channels=128, in_index=2, channels=64),
        dict(_fcn_head, in_channels=128, in_index=1, channels=64),
        dict(_fcn_head, type="DetailHead", in_channels=256, in_index=0, channels=64, align_corners=True),
    ],
)
