# The `dusk` protocol on the small model: SEANet, with attention on the last stage.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_dusk.py",
    "../_base_/students/r18.py",
    "../_base_/methods/seanet.py",
    "../_base_/schedules/adamw_1k.py",
]
model = dict(neck=dict(type="AttentionNeck", in_channels=512))
# The paper's VGG has no batch norm. Here, strong noise on dark frames would bias the running statistics.
_noise_views = dict(noise=dict(std=0.002))
learner = dict(labeler=dict(views=_noise_views), objectives=dict(consistency=dict(views=_noise_views)))
