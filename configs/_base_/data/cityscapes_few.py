# Cityscapes with few labels. `subset` is a seeded fraction, a count or the path of a list file.
# All training images, without their labels, are the unlabelled stream.
classes = "cityscapes"
streams = dict(
    source=dict(
        dataset=dict(name="cityscapes", split="train", scale=(1024, 512), subset=1 / 8, subset_seed=0),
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
