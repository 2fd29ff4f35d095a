# CorDA (Wang et al. 2021): DACS with depth estimation as an auxiliary task, and pseudo-labels weighted by the
# agreement of the two domains' depth outputs. It needs a `DepthGatedHead` with two outputs, and depth in both
# streams.
_base_ = "dacs.py"
learner = dict(
    teacher=dict(decay=0.999),
    labeler=dict(type="DepthAgreementLabeler"),
    objectives=dict(
        source=dict(regularizers=dict(depth=dict(type="DepthLoss", output=0, weight=1.0))),
        mix=dict(regularizers=dict(depth=dict(type="DepthLoss", output=1, weight=0.1))),
    ),
)
