# The complete FDA recipe: three models with different frequency bands, pseudo-labels from their ensemble, and
# self-training.
_base_ = "fda.py"
stages = dict(
    narrow=dict(),
    middle=dict(learner=dict(objectives=dict(source=dict(views=dict(fourier=dict(beta=0.05)))))),
    wide=dict(learner=dict(objectives=dict(source=dict(views=dict(fourier=dict(beta=0.09)))))),
    labels=dict(label=dict(models=["@narrow", "@middle", "@wide"], threshold=0.9, keep=0.34)),
    self_training=dict(
        streams=dict(
            target=dict(
                dataset=dict(
                    _delete_=True, images="@labels/images", labels="@labels/labels", scale=(1024, 512)
                )
            )
        ),
        learner=dict(objectives=dict(target=dict(type="Supervised"))),
    ),
)
