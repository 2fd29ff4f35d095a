# The method of `dalab fit`: a small decode head on the cached features of a frozen encoder, with parts of
# `methods/best.py`. The command adds the encoder, the streams and the number of steps.
_base_ = ["runtime.py", "students/_imagenet_input.py"]
model = dict(
    backbone=dict(type="FoundationEncoder", blocks=(-7, -5, -3, -1), join=True),
    decode_head=dict(type="DetailPyramidHead"),
)
learner = dict(
    teacher=dict(decay=0.99, batch_statistics=False),
    labeler=dict(weighting=dict(type="ConfidentPixels", threshold=0.7)),
    predict_with="teacher",
    objectives=dict(
        joint=dict(
            type="Consistency",
            # These affect only the image branch, which must not overfit one camera's tone curve or noise.
            views=dict(
                jitter=dict(type="ToneJitter", gamma=0.6, exposure=0.8),
                noise=dict(type="GaussianNoise", std=0.012, probability=0.5),
            ),
            class_weights=dict(type="BalancedWeights", power=0.4, on_pseudo_labels=False),
            regularizers=dict(overlap=dict(type="Overlap", on_pseudo_labels=False)),
        )
    ),
)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=4e-3, weight_decay=0.05))
param_scheduler = [dict(type="LinearLR", start_factor=0.05, end=20), dict(type="PolyLR", power=1.0)]
train_cfg = dict(max_iters=1)
default_hooks = dict(pictures=None)
visualizer = dict(vis_backends=[])  # the HTML report plots the training curves
num_workers = 0
