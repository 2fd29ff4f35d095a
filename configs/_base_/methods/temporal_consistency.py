# Temporal consistency of the student's predictions on neighbouring frames. `target` must be a `PairStream`.
_base_ = "source_only.py"
learner = dict(objectives=dict(temporal=dict(type="TemporalConsistency", stream="target", ramp_steps=200)))
