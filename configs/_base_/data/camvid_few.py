# `few`: 12 labelled CamVid frames and the other 355. Tune settings on `development`.
classes = "camvid"
streams = dict(
    source=dict(
        dataset=dict(name="camvid", split="train", subset=dict(start=15, step=30)),
        crop_size=(224, 224),
        batch_size=2,
    ),
    target=dict(
        dataset=dict(name="camvid", split="train", subset=dict(start=15, step=30), rest=True, labelled=False),
        crop_size=(224, 224),
        batch_size=2,
    ),
)
domains = dict(test=dict(name="camvid", split="test"), development=dict(name="camvid", split="val"))
