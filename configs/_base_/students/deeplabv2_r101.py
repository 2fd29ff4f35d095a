# DeepLabV2 on a dilated ResNet-101. It is pretrained on ImageNet; DACS and ClassMix used COCO.
_base_ = "_imagenet_input.py"
model = dict(
    backbone=dict(
        type="ResNetV1c",
        depth=101,
        dilations=(1, 1, 2, 4),
        strides=(1, 2, 1, 1),
        contract_dilation=True,
        norm_cfg=dict(type="BN", requires_grad=False),
        init_cfg=dict(type="Pretrained", checkpoint="open-mmlab://resnet101_v1c"),
    ),
    decode_head=dict(type="DeepLabV2Head", in_channels=2048, in_index=3),
)
