# DDRNet-23-slim, with plain cross-entropy on both of its outputs.
_base_ = "_imagenet_input.py"
_model_zoo_url = "https://mmassets.onedl.ai/mmsegmentation/v0.5/"
model = dict(
    backbone=dict(
        type="DDRNet",
        channels=32,
        ppm_channels=128,
        init_cfg=dict(
            type="Pretrained",
            checkpoint=_model_zoo_url + "ddrnet/pretrain/ddrnet23s-in1kpre_3rdparty-1ccac5b1.pth",
        ),
    ),
    decode_head=dict(
        type="DDRHead",
        in_channels=128,
        channels=64,
        dropout_ratio=0.0,
        loss_decode=[dict(type="CrossEntropyLoss"), dict(type="CrossEntropyLoss", loss_weight=0.4)],
    ),
)
