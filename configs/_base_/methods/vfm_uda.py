# VFM-UDA (Englert et al. 2024): DACS and masking on a foundation encoder, without the feature distance.
_base_ = "dacs.py"
_colour_views = dict(jitter=dict(type="ColourJitter"), blur=dict(type="GaussianBlur"))
learner = dict(
    teacher=dict(decay=0.999),
    labeler=dict(type="MirrorLabeler"),
    objectives=dict(
        source=dict(views=dict(jitter=dict(type="ColourJitter"))),
        masked=dict(
            type="Consistency",
            stream="target",
            views=dict(_colour_views, mask=dict(type="PatchMask", patch=13, ratio=0.7)),
        ),
    ),
)
