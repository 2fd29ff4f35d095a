# KITTI road. Its test labels are not public, so a fifth of the training frames is held out.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/students/swiftnet_r18.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_1k.py",
]
classes = "kitti_road"
_validation_subset = dict(name="kitti_road", split="train", subset=0.2)
streams = dict(
    source=dict(
        dataset=dict(_validation_subset, rest=True), crop_size=(320, 640), batch_size=4, zoom=(0.8, 1.3)
    )
)
domains = dict(held_out=_validation_subset)
learner = dict(objectives=dict(source=dict(views=dict(jitter=dict(type="ToneJitter")))))
train_cfg = dict(max_iters=4000, val_interval=4000)
