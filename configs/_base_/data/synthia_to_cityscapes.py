# SYNTHIA lacks three classes, so compare mIoU16 or mIoU13 with published scores.
# The target's margins keep rectification artefacts and the ego vehicle out of the pseudo-labels.
classes = "cityscapes"
streams = dict(
    source=dict(
        dataset=dict(name="synthia", scale=(1280, 760)),
        max_class_share=0.75,
        crop_size=(512, 512),
        batch_size=2,
    ),
    target=dict(
        dataset=dict(name="cityscapes", split="train", scale=(1024, 512), labelled=False),
        margins=(15, 120),
        crop_size=(512, 512),
        batch_size=2,
    ),
)
domains = dict(cityscapes=dict(name="cityscapes", split="val", scale=(1024, 512)))
