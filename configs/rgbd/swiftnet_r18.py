# Cityscapes, supervised: SwiftNet on ResNet-18, the RGB baseline for this directory's other configs.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/students/swiftnet_r18.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_40k.py",
]
classes = "cityscapes"
streams = dict(
    source=dict(
        dataset=dict(name="cityscapes", split="train"), crop_size=(768, 768), zoom=(0.5, 2.0), batch_size=8
    )
)
domains = dict(cityscapes=dict(name="cityscapes", split="val"))
optim_wrapper = dict(optimizer=dict(lr=1e-4), paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=4.0))))
