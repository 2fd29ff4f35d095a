# The `dusk` protocol on the small model: SAC in 500 + 500 steps, with two views of each crop.
_base_ = [
    "../_base_/runtime.py",
    "../_base_/data/camvid_dusk.py",
    "../_base_/students/r18.py",
    "../_base_/methods/sac.py",
    "../_base_/schedules/adamw_1k.py",
]
train_cfg = dict(max_iters=500)
# The paper's EMA update (1% every 100 steps) would hardly change the teacher in 500 steps.
stages = dict(
    adapt=dict(
        learner=dict(teacher=dict(every=1), labeler=dict(count=2)),
        optim_wrapper=dict(optimizer=dict(lr=1e-4)),
    )
)
