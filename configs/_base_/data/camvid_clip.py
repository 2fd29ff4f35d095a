# `clip`: every 20th frame of CamVid's `val`, which is one clip. `between` holds its other frames.
classes = "camvid"
streams = dict(
    source=dict(
        dataset=dict(name="camvid", split="val", subset=dict(step=20)), crop_size=(224, 224), batch_size=2
    )
)
domains = dict(
    between=dict(name="camvid", split="val", subset=dict(step=20), rest=True),
    test=dict(name="camvid", split="test"),
)
