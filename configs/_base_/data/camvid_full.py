# All of CamVid's `train` frames with their labels, four a step. `val` is a clip of consecutive frames.
classes = "camvid"
streams = dict(source=dict(dataset=dict(name="camvid", split="train"), crop_size=(224, 224), batch_size=4))
domains = dict(clip=dict(name="camvid", split="val"), test=dict(name="camvid", split="test"))
