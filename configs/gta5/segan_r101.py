# GTA5 to Cityscapes: SE-GAN with its published settings.
# The `guide` and `style` stages each train for five epochs.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes_whole.py",
    "../_base_/students/deeplabv2_two_heads_r101.py",
    "../_base_/methods/segan.py",
    "../_base_/schedules/sgd_150k.py",
]
_vgg_model = dict(
    backbone=dict(_delete_=True, type="DilatedVGG16", pretrained="timm/vgg16.tv_in1k"),
    decode_head=dict(in_channels=1024, in_index=0),
    auxiliary_head=None,
)
_downscaled = dict(dataset=dict(scale=(1024, 576)), crop_size=(512, 1024))
stages = dict(
    guide=dict(
        model=_vgg_model,
        streams=dict(source=dict(_downscaled, batch_size=5)),
        optim_wrapper=dict(_delete_=True, optimizer=dict(type="Adam", lr=1e-4, weight_decay=5e-5)),
        param_scheduler=[dict(type="PolyLR", power=0.9)],
        train_cfg=dict(max_iters=24_966),
    ),
    style=dict(
        model=_vgg_model,
        streams=dict(source=dict(_downscaled, batch_size=2), target=dict(batch_size=2)),
        train_cfg=dict(max_iters=62_415),
    ),
    adapt=dict(
        optim_wrapper=dict(optimizer=dict(lr=2.5e-5, weight_decay=5e-5)),
        param_scheduler=[dict(type="PolyLR", power=0.9, end=80_000)],
        train_cfg=dict(max_iters=50_000),
    ),
    self_training=dict(
        streams=dict(target=dict(batch_size=3)),
        optim_wrapper=dict(optimizer=dict(lr=2.5e-5, weight_decay=5e-5)),
        param_scheduler=[dict(type="PolyLR", power=0.9)],
        train_cfg=dict(max_iters=20_000),
    ),
)
