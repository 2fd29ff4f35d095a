# Cityscapes with 1/8 of its labels: DepthMix, and the dataset's disparity as an auxiliary task.
# To start from a depth network, set `learner.depth_pretrained`.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/cityscapes_few.py",
    "../_base_/students/depth_gated_r101.py",
    "../_base_/methods/depthmix.py",
    "../_base_/schedules/sgd_250k.py",
]
streams = dict(source=dict(dataset=dict(depth=True)), target=dict(dataset=dict(depth=True)))
_depth_regularizers = dict(depth=dict(type="DepthLoss"))
learner = dict(
    objectives=dict(
        source=dict(regularizers=_depth_regularizers),
        mix=dict(regularizers=_depth_regularizers, views=dict(mix=dict(from_labels=False))),
    )
)
train_cfg = dict(max_iters=40_000, val_interval=4000)
