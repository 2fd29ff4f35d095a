# The `dusk` protocol on the small model: `dusk_daformer_r18` with HRDA's context and detail crops.
_base_ = "dusk_daformer_r18.py"
model = dict(
    backbone=dict(_delete_=True, type="HRDAEncoder", encoder=_base_.model.backbone),
    decode_head=dict(
        _delete_=True,
        type="HRDAHead",
        head=_base_.model.decode_head,
        attention=_base_.model.decode_head,
        detail_size=(112, 112),
    ),
)
