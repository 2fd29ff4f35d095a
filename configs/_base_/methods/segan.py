# SE-GAN (Xu et al. 2022): task-guided style transfer, self-ensembling with discriminators, self-training. The
# `guide` stage trains the segmentor that constrains the style transfer.
_base_ = "source_only.py"
_class_weights = dict(type="SmallClassWeights")
_adversarial = dict(type="Adversarial", channels=32, fade_steps=80_000, optimizer=dict(lr=1e-5))
stages = dict(
    guide=dict(streams=dict(target=None)),
    style=dict(
        load_from="@guide",
        domains=None,
        learner=dict(
            freeze="student",
            objectives=dict(source=None, style=dict(type="StyleTransfer", stream="source", like="target")),
        ),
        optim_wrapper=dict(_delete_=True, optimizer=dict(type="Adam", lr=5e-4, weight_decay=5e-5)),
        param_scheduler=[dict(type="PolyLR", power=0.9)],
    ),
    source=dict(
        streams=dict(target=None),
        learner=dict(
            objectives=dict(source=dict(views=dict(style=dict(type="Restyle", pretrained="@style"))))
        ),
    ),
    adapt=dict(
        load_from="@source",
        learner=dict(
            freeze="statistics",
            teacher=dict(decay=0.999, ramp=False, batch_statistics=False),
            predict_with="teacher",
            objectives=dict(
                source=dict(
                    views=dict(style=dict(type="Restyle", pretrained="@style"), weights=_class_weights)
                ),
                target=dict(
                    type="SoftConsistency",
                    stream="target",
                    loss_weight=3.0,
                    regularizers=dict(
                        main=dict(_adversarial, weight=0.001),
                        auxiliary=dict(_adversarial, output="auxiliary", weight=0.0001),
                    ),
                ),
            ),
        ),
    ),
    labels=dict(label=dict(models=["@adapt"], zooms=(0.75, 1.0, 1.25, 1.5), flip=True)),
    self_training=dict(
        load_from="@adapt",
        model=dict(auxiliary_head=None),
        streams=dict(
            source=None,
            target=dict(
                dataset=dict(
                    _delete_=True, images="@labels/images", labels="@labels/labels", scale=(1024, 512)
                )
            ),
        ),
        learner=dict(
            freeze="statistics",
            objectives=dict(
                source=None,
                target=dict(type="Supervised", stream="target", views=dict(weights=_class_weights)),
            ),
        ),
    ),
)
