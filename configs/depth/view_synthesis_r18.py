# Depth from the videos or frame directories in `videos`, by view synthesis. `dalab depth --learn` runs this.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/students/r18.py",
    "../_base_/schedules/adamw_1k.py",
]
classes = ["far", "near"]
streams = dict(
    video=dict(
        type="PairStream",
        dataset=dict(images="videos", labelled=False, scale=(320, 180)),
        crop_size=(176, 320),
        batch_size=4,
        reach=1,
    )
)
learner = dict(objectives=dict(depth=dict(type="ViewSynthesis", stream="video")))
fast = dict(
    cuda_graph=False
)  # the linear solver for the camera's motion is not known to support graph capture
optim_wrapper = dict(optimizer=dict(lr=2e-4))
