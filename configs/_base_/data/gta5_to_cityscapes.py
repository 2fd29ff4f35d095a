# The target's margins keep rectification artefacts and the ego vehicle out of the pseudo-labels.
classes = "cityscapes"
streams = dict(
    source=dict(
        dataset=dict(name="gta5", scale=(1280, 720)), max_class_share=0.75, crop_size=(512, 512), batch_size=2
    ),
    target=dict(
        dataset=dict(name="cityscapes", split="train", scale=(1024, 512), labelled=False),
        margins=(15, 120),
        crop_size=(512, 512),
        batch_size=2,
    ),
)
domains = dict(cityscapes=dict(name="cityscapes", split="val", scale=(1024, 512)))
