# The demo's run without adaptation.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/demo.py",
    "../_base_/students/tiny.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_1k.py",
]
streams = dict(target=None)
optim_wrapper = dict(optimizer=dict(lr=4e-3), paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=1.0))))
