# GTA5, 100 labelled Cityscapes frames and the remaining frames without labels.
_base_ = "../gta5/daformer_mitb5.py"
streams = dict(
    target_labelled=dict(
        dataset=dict(name="cityscapes", split="train", scale=(1024, 512), subset=100),
        crop_size=(512, 512),
        batch_size=2,
    )
)
learner = dict(objectives=dict(target_labelled=dict(type="Supervised", stream="target_labelled")))
