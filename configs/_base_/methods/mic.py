# MIC (Hoyer et al. 2023) on DAFormer: also predict a target image's pseudo-labels from 30% of its patches.
_base_ = "daformer.py"
learner = dict(
    objectives=dict(
        masked=dict(
            type="Consistency",
            stream="target",
            views=dict(
                jitter=dict(type="ColourJitter"),
                blur=dict(type="GaussianBlur"),
                mask=dict(type="PatchMask", patch=32, ratio=0.7),
            ),
        )
    )
)
