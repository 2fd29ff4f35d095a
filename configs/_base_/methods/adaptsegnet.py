# AdaptSegNet (Tsai et al. 2018): adversarial alignment of the target and source domains' softmax maps. For a
# student without an auxiliary head, set the regularizer `auxiliary` to None.
_base_ = "source_only.py"
learner = dict(
    objectives=dict(
        target=dict(
            type="Unsupervised",
            stream="target",
            regularizers=dict(
                main=dict(type="Adversarial", weight=0.001),
                auxiliary=dict(type="Adversarial", output="auxiliary", weight=0.0002),
            ),
        )
    )
)
