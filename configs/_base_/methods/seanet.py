# SEANet (Xu et al. 2019): mean teacher with independent input noise, masked by the teacher's attention. The
# student needs an `AttentionNeck`. The noise has a standard deviation of 0.1 on standardised inputs.
_base_ = "source_only.py"
_noise_views = dict(noise=dict(type="GaussianNoise", std=0.023))
learner = dict(
    teacher=dict(decay=0.99, ramp=False),
    labeler=dict(type="AttentionLabeler", threshold=0.1, views=_noise_views),
    predict_with="teacher",
    objectives=dict(
        consistency=dict(type="SoftConsistency", stream="target", views=_noise_views, weight=0.3)
    ),
)
