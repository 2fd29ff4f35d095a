# DAFormer (Hoyer et al. 2022): DACS with a higher EMA decay and a feature distance on thing classes.
# Rare-class sampling is an option of the source stream, so each benchmark's config sets it.
_base_ = "dacs.py"
_thing_classes = [
    "traffic light",
    "traffic sign",
    "person",
    "rider",
    "car",
    "truck",
    "bus",
    "train",
    "motorcycle",
    "bicycle",
]
learner = dict(
    teacher=dict(decay=0.999),
    objectives=dict(
        source=dict(regularizers=dict(feature_distance=dict(type="FeatureDistance", classes=_thing_classes)))
    ),
)
