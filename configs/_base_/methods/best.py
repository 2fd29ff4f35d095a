# dalab's combined method, for short schedules. Each step is one forward pass over histogram-matched source
# images and over target images class-mixed with them. Rare classes are oversampled and have higher loss
# weights. A config adds `sampler=dict(type="ClassUniformSampling", share=0.8)` to its source stream.
learner = dict(
    teacher=dict(decay=0.99, batch_statistics=False),
    labeler=dict(weighting=dict(type="ConfidentShare", threshold=0.9)),
    # Batch statistics of four crops are noisy, so they are frozen after a warm-up on both domains.
    freeze="statistics",
    freeze_from=100,
    objectives=dict(
        joint=dict(
            type="Consistency",
            stream="source",
            views=dict(
                tones=dict(type="HistogramTransfer", like="target"),
                target=dict(type="Join", stream="target", class_mix=True),
                jitter=dict(type="ToneJitter"),
            ),
            class_weights=dict(type="BalancedWeights"),
            regularizers=dict(overlap=dict(type="Overlap")),
        )
    ),
)
