# SYNTHIA to Cityscapes: SE-GAN with its published settings.
# The `guide` and `style` stages each train for five epochs.
_base_ = "../gta5/segan_r101.py"
streams = dict(source=dict(dataset=dict(name="synthia", scale=(1280, 760)), crop_size=(760, 1280)))
_downscaled = dict(source=dict(dataset=dict(scale=(1024, 608))))
_higher_lr = dict(optimizer=dict(lr=5e-5))
stages = dict(
    guide=dict(streams=_downscaled, train_cfg=dict(max_iters=9400)),
    style=dict(streams=_downscaled, train_cfg=dict(max_iters=23_500)),
    source=None,  # adaptation starts from the pretrained encoder
    adapt=dict(
        load_from=None,
        learner=dict(
            teacher=dict(decay=0.99),
            objectives=dict(
                target=dict(loss_weight=1.0, regularizers=dict(main=_higher_lr, auxiliary=_higher_lr))
            ),
        ),
        optim_wrapper=dict(optimizer=dict(lr=1e-4)),
    ),
)
