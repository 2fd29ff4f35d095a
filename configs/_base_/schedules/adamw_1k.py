# The small model's schedule: warm-up, multiplied by a linear decay over `max_iters`.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=4e-4, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=10.0))),
)
param_scheduler = [dict(type="LinearLR", start_factor=0.02, end=50), dict(type="PolyLR", power=1.0)]
train_cfg = dict(max_iters=1000, val_interval=1000)
