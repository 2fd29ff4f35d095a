# GTA5 to Cityscapes: VFM-UDA with its published settings. Batch sizes are summed over all GPUs.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes_full_size.py",
    "../_base_/students/vfm_uda_vitb.py",
    "../_base_/methods/vfm_uda.py",
    "../_base_/schedules/adamw_40k.py",
]
streams = dict(
    source=dict(batch_size=8, zoom=(0.9, 1.1), sampler=dict(temperature=0.05)),
    target=dict(batch_size=8, zoom=(0.9, 1.1), margins=(31, 256)),
)
optim_wrapper = dict(optimizer=dict(lr=1.4e-5))
