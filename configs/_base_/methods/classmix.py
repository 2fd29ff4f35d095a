# ClassMix (Olsson et al. 2021): paste half of one unlabelled image's predicted classes onto another.
_base_ = "source_only.py"
learner = dict(
    teacher=dict(decay=0.99),
    labeler=dict(weighting=dict(type="ConfidentShare", threshold=0.968)),
    objectives=dict(
        mix=dict(
            type="Consistency",
            stream="target",
            views=dict(
                mix=dict(type="ClassMix", donor="target", round_up=False),
                jitter=dict(type="ColourJitter"),
                blur=dict(type="GaussianBlur"),
            ),
        )
    ),
)
