custom_imports = dict(imports=["dalab"])
runner_type = "LearnerRunner"
default_scope = "mmseg"

randomness = dict(seed=0)
fast = dict(precision="auto", channels_last=True, cuda_graph="auto", compile=False)
env_cfg = dict(cudnn_benchmark=True)
default_hooks = dict(
    logger=dict(type="ProgressHook", interval=50),
    pictures=dict(type="PicturesHook", interval=500),
    checkpoint=dict(type="SaveHook", interval=1000),
)
visualizer = dict(type="Visualizer", vis_backends=[dict(type="TensorboardVisBackend")])
