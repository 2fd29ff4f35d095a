# Knowledge distillation from a finished run, on labelled and unlabelled frames. Set
# `learner.teacher.checkpoint`.
_distillation = dict(type="Distillation", pixel=1.0, channel=1.0, pair=10.0)
learner = dict(
    teacher=dict(type="TrainedTeacher", checkpoint="work_dirs/teacher"),
    objectives=dict(source=dict(_distillation, stream="source"), target=dict(_distillation, stream="target")),
)
