# DeepLabV2 with a second classifier on the third stage, as in the adversarial methods.
_base_ = "deeplabv2_r101.py"
model = dict(
    auxiliary_head=dict(
        type="DeepLabV2Head",
        in_channels=1024,
        in_index=2,
        loss_decode=dict(type="CrossEntropyLoss", loss_weight=0.1),
    )
)
