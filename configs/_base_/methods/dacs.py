# DACS (Tranheden et al. 2021): paste half of a source image's classes onto a pseudo-labelled target image.
_base_ = "source_only.py"
learner = dict(
    teacher=dict(decay=0.99),
    labeler=dict(weighting=dict(type="ConfidentShare", threshold=0.968)),
    objectives=dict(
        mix=dict(
            type="Consistency",
            stream="target",
            views=dict(
                mix=dict(type="ClassMix", donor="source"),
                jitter=dict(type="ColourJitter"),
                blur=dict(type="GaussianBlur"),
            ),
        )
    ),
)
