# Cityscapes to ACDC: MIC on DAFormer. It masks one source and one target image, with no colour change.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/cityscapes_to_acdc.py",
    "../_base_/students/daformer_mitb5.py",
    "../_base_/methods/mic.py",
    "../_base_/schedules/adamw_40k.py",
]
streams = dict(source=dict(sampler=dict(type="RareClassSampling")))
learner = dict(
    objectives=dict(
        masked=dict(
            views=dict(
                _delete_=True,
                swap=dict(type="HalfFrom", donor="source"),
                mask=dict(type="PatchMask", patch=32, ratio=0.7),
            )
        )
    )
)
