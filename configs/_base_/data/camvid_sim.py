# `sim`: synthetic IDDA images, cropped above the ego vehicle, to CamVid. Tune settings on `development`.
classes = "camvid"
streams = dict(
    source=dict(
        dataset=dict(name="idda", split="train", scale=(640, 360), cut_bottom=48 / 360),
        crop_size=(224, 224),
        batch_size=2,
    ),
    target=dict(
        dataset=dict(name="camvid", split="train", labelled=False), crop_size=(224, 224), batch_size=2
    ),
)
domains = dict(test=dict(name="camvid", split="test"), development=dict(name="camvid", split="val"))
