# Mean teacher (Tarvainen and Valpola 2017): consistency regularisation between the EMA teacher's
# probabilities and the student's on an augmented image.
_base_ = "source_only.py"
learner = dict(
    teacher=dict(decay=0.99),
    objectives=dict(
        consistency=dict(
            type="SoftConsistency",
            stream="target",
            views=dict(jitter=dict(type="ColourJitter"), blur=dict(type="GaussianBlur")),
            weight=10.0,
            ramp_steps=4000,
        )
    ),
)
