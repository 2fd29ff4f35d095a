# The `dusk` protocol on the small model: SE-GAN. The segmentor trains for 400 + 400 + 200 steps. After the
# first 400, it constrains the style transfer, whose half-width generator trains for 300 more.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_dusk.py",
    "../_base_/students/r18.py",
    "../_base_/methods/segan.py",
    "../_base_/schedules/adamw_1k.py",
]
_class_weights = dict(pixels=400)  # the same fraction of a crop as in the paper
stages = dict(
    guide=dict(train_cfg=dict(max_iters=400)),
    style=dict(learner=dict(objectives=dict(style=dict(channels=16))), train_cfg=dict(max_iters=300)),
    source=None,
    adapt=dict(
        load_from="@guide",
        learner=dict(
            freeze=None,
            teacher=dict(decay=0.99, ramp=True, batch_statistics=True),
            objectives=dict(
                source=dict(views=dict(weights=_class_weights)),
                target=dict(
                    regularizers=dict(main=dict(fade_steps=640, optimizer=dict(lr=1e-4)), auxiliary=None)
                ),
            ),
        ),
        train_cfg=dict(max_iters=400),
    ),
    self_training=dict(
        streams=dict(target=dict(dataset=dict(scale=None))),
        learner=dict(objectives=dict(target=dict(views=dict(weights=_class_weights)))),
        optim_wrapper=dict(optimizer=dict(lr=1e-4)),
        train_cfg=dict(max_iters=200),
    ),
)
