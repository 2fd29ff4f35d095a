# `dusk`: CamVid by day to its dusk drive. Tune settings on `development`, never on `dusk`.
classes = "camvid"
streams = dict(
    source=dict(
        dataset=dict(name="camvid", split="train", exclude="0001TP*"), crop_size=(224, 224), batch_size=2
    ),
    target=dict(
        dataset=dict(name="camvid", split="train", match="0001TP*", labelled=False),
        crop_size=(224, 224),
        batch_size=2,
    ),
)
domains = dict(
    dusk=dict(name="camvid", split="test", match="0001TP*"),
    development=dict(name="camvid", split="train", match="0001TP*"),
)
