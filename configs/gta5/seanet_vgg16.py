# GTA5 to Cityscapes: SEANet with its published settings. Six epochs of the source dataset.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/gta5_to_cityscapes_whole.py",
    "../_base_/students/seanet_vgg16.py",
    "../_base_/methods/seanet.py",
]
streams = dict(source=dict(dataset=dict(scale=(1024, 576)), crop_size=(512, 1024)))
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-5, weight_decay=5e-5))
train_cfg = dict(max_iters=149_796, val_interval=10_000)
