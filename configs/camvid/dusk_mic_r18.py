# The `dusk` protocol on the small model: DACS plus MIC's masked consistency.
# The patches are a 14th of the crop, close to the paper's 16th.
_base_ = "dusk_dacs_r18.py"
learner = dict(
    objectives=dict(
        masked=dict(
            type="Consistency",
            stream="target",
            views=dict(
                jitter=dict(type="ColourJitter"),
                blur=dict(type="GaussianBlur"),
                mask=dict(type="PatchMask", patch=16, ratio=0.7),
            ),
        )
    )
)
