"""Planning a schedule from a measured iteration time."""

import pytest
from mmengine.config import Config

from dalab.planning.timed import apply_schedule, plan_schedule, truncate_schedule
from dalab.runs.config import get_shipped_config_directory


@pytest.mark.parametrize(
    ("seconds", "expected_step_count"), [(-5, 30), (1, 30), (600.1, 1000), (1e9, 20_000)]
)
def test_plan_fills_the_time_within_the_step_limits(seconds, expected_step_count):
    plan = plan_schedule(0.5, seconds)
    assert plan.max_iters == expected_step_count
    assert 0.5 <= plan.ema_decay < 1
    assert plan.ema_decay**plan.max_iters < 1e-6  # the teacher forgets its initial weights


@pytest.mark.parametrize("command", ["fit", "distill"])
def test_planned_decay_has_an_end_only_if_truncated(command):
    template = Config.fromfile(get_shipped_config_directory() / f"_base_/{command}.py")
    planned = apply_schedule(template, plan_schedule(0.5, 600.1))
    truncated = truncate_schedule(planned, 400)
    assert [config.train_cfg.max_iters for config in (template, planned, truncated)] == [1, 1000, 400]
    assert [config.param_scheduler[-1].get("end") for config in (planned, truncated)] == [None, 1000]
