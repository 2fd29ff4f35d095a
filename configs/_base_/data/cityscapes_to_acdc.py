# Clear weather to fog, night, rain and snow. Published scores are on ACDC's test split.
classes = "cityscapes"
streams = dict(
    source=dict(
        dataset=dict(name="cityscapes", split="train", scale=(1024, 512)),
        max_class_share=0.75,
        crop_size=(512, 512),
        batch_size=2,
    ),
    target=dict(
        dataset=dict(name="acdc", split="train", scale=(960, 540), labelled=False),
        crop_size=(512, 512),
        batch_size=2,
    ),
)
domains = dict(
    acdc=dict(name="acdc", split="val", scale=(960, 540)),
    cityscapes=dict(name="cityscapes", split="val", scale=(1024, 512)),
)
