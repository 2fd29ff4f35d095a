# UniMatch V2 (Yang et al. 2025): two strong augmentations of each unlabelled crop, with complementary channel
# dropout.
_base_ = "source_only.py"
learner = dict(
    teacher=dict(decay=0.996, batch_statistics=False),
    labeler=dict(weighting=dict(type="ConfidentPixels", threshold=0.95)),
    objectives=dict(
        source=dict(weight=0.5),
        strong=dict(
            type="TwoViewConsistency",
            stream="target",
            weight=0.5,
            views=dict(
                mix=dict(type="CutMix", donor="target", area=(0.02, 0.4), aspect=(0.3, 3.3), probability=0.5),
                jitter=dict(type="ColourJitter", strength=0.5, hue=0.25),
                grey=dict(type="Greyscale", probability=0.2),
                blur=dict(type="GaussianBlur", sigma=(0.1, 2.0)),
            ),
        ),
    ),
)
