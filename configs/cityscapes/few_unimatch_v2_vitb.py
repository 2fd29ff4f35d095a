# Cityscapes with 1/16 of its labels: UniMatch V2 with its published settings.
# Batch sizes are summed over all GPUs. For the paper's frames, set both `subset`s to its labelled list.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/students/dpt_vitb.py",
    "../_base_/methods/unimatch_v2.py",
]
classes = "cityscapes"
_labelled_subset = dict(name="cityscapes", split="train", subset=186)
_crop_options = dict(crop_size=(798, 798), zoom=(0.5, 2.0), batch_size=8)
streams = dict(
    source=dict(_crop_options, dataset=_labelled_subset),
    target=dict(_crop_options, dataset=dict(_labelled_subset, rest=True, labelled=False)),
)
domains = dict(cityscapes=dict(name="cityscapes", split="val"))
model = dict(decode_head=dict(sampler=dict(type="OHEMPixelSampler", thresh=0.7, min_kept=100_000)))
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=5e-6, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=40.0))),
)
param_scheduler = [dict(type="PolyLR", power=0.9)]
train_cfg = dict(max_iters=180 * (2789 // 8), val_interval=4000)  # 180 epochs of the unlabelled frames
