# DAFormer's schedule: warm-up, multiplied by a linear decay over `max_iters`.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=6e-5, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=10.0)), norm_decay_mult=0.0),
)
param_scheduler = [dict(type="LinearLR", start_factor=1e-6, end=1500), dict(type="PolyLR", power=1.0)]
train_cfg = dict(max_iters=40_000, val_interval=4000)
