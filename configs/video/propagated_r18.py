# Trains on `dalab propagate ... --out work_dirs/propagated`, with boundary relaxation and class-uniform
# crops.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/students/r18.py",
    "../_base_/methods/source_only.py",
    "../_base_/schedules/adamw_1k.py",
]
classes = "work_dirs/propagated"
model = dict(decode_head=dict(loss_decode=dict(type="BoundaryRelaxationLoss")))
streams = dict(
    source=dict(
        dataset=dict(
            images="work_dirs/propagated/images", labels="work_dirs/propagated/labels", scale=(960, 540)
        ),
        sampler=dict(type="ClassUniformSampling"),
        crop_size=(320, 320),
    )
)
