# CutMix consistency (French et al. 2020): paste a rectangle of half the area from one unlabelled image onto
# another, and mix the teacher's probabilities with the same mask. The paper sums the loss over classes, so
# `weight` is the number of classes.
_base_ = "source_only.py"
learner = dict(
    teacher=dict(decay=0.99, ramp=False, batch_statistics=False),
    labeler=dict(weighting=dict(type="ConfidentShare", threshold=0.97)),
    objectives=dict(
        mix=dict(
            type="SoftConsistency",
            stream="target",
            views=dict(mix=dict(type="CutMix", donor="target")),
            weight=19.0,
        )
    ),
)
