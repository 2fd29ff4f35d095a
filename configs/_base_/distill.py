# The method of `dalab distill`: a student trains on the teacher's offline pseudo-labels. The command adds the
# student, the streams and the number of steps.
_base_ = "runtime.py"
learner = dict(
    teacher=dict(decay=0.99, batch_statistics=False),  # only an EMA of the student, which is the saved model
    predict_with="teacher",
    freeze="statistics",
    freeze_from=300,
    objectives=dict(
        joint=dict(
            type="Supervised",
            views=dict(jitter=dict(type="ToneJitter"), weights=dict(type="BalancedWeights")),
            regularizers=dict(overlap=dict(type="Overlap")),
        )
    ),
)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=4e-3, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.12))),
)
param_scheduler = [dict(type="LinearLR", start_factor=0.02, end=25), dict(type="PolyLR", power=1.0)]
train_cfg = dict(max_iters=1)
default_hooks = dict(pictures=None)
visualizer = dict(vis_backends=[])  # the HTML report plots the training curves
