# SAC (Araslanov and Roth 2021). First, source-only training with batch normalisation statistics from both
# domains. Then consistency with the multi-scale pseudo-labels of an EMA teacher, with importance sampling of
# rare classes.
_base_ = "source_only.py"
stages = dict(
    source=dict(learner=dict(objectives=dict(target=dict(type="Unsupervised", stream="target")))),
    labels=dict(label=dict(models=["@source"])),
    adapt=dict(
        load_from="@source",
        streams=dict(target=dict(sampler=dict(type="ImportanceSampling", label_set="@labels"))),
        learner=dict(
            freeze="statistics",
            teacher=dict(decay=0.99, ramp=False, every=100, batch_statistics=False),
            labeler=dict(type="MultiViewLabeler", count=4),
            objectives=dict(
                target=dict(
                    type="Consistency",
                    stream="target",
                    weight=5.0,
                    views=dict(
                        blur=dict(type="GaussianBlur", sigma=(0.1, 2.0), probability=1.0),
                        jitter=dict(type="ColourJitter", strength=0.4, hue=0.1, probability=0.5),
                        grey=dict(type="Greyscale", probability=0.2),
                    ),
                )
            ),
        ),
    ),
)
