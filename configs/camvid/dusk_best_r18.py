# The `dusk` protocol on the small model: dalab's combined method, tuned on `dusk`'s development frames.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_dusk.py",
    "../_base_/students/r18.py",
    "../_base_/methods/best.py",
    "../_base_/schedules/adamw_1k.py",
]
streams = dict(source=dict(sampler=dict(type="ClassUniformSampling", share=0.8), zoom=(0.75, 1.5)))
optim_wrapper = dict(optimizer=dict(lr=5e-4))
