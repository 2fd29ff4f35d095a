# The demo's run with adaptation.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/demo.py",
    "../_base_/students/tiny.py",
    "../_base_/methods/dacs.py",
    "../_base_/schedules/adamw_1k.py",
]
optim_wrapper = dict(optimizer=dict(lr=4e-3), paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=1.0))))
