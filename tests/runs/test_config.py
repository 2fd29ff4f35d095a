"""Overriding `max_iters` in the `config.json` that release 0.1.0 wrote for `fit`."""

from pathlib import Path

import pytest

from dalab.engine.schedule import resolve_scheduler_configs
from dalab.runs.config import load_config

FIT_CONFIG = Path(__file__).parents[1] / "fixtures/release_0_1_0/fit_run/config.json"


@pytest.mark.filterwarnings("ignore:param_scheduler")
@pytest.mark.parametrize("difference", [-5, 0, 1000])
def test_stored_decay_follows_max_iters(difference):
    max_iters = load_config(FIT_CONFIG).param_scheduler[-1].end + difference
    config = load_config(FIT_CONFIG, {"train_cfg.max_iters": max_iters})
    warmup, decay = resolve_scheduler_configs(config.param_scheduler, max_iters)
    assert (warmup["end"], decay.get("end", max_iters)) == (20, max_iters)


def test_published_decay_keeps_its_end():
    config = load_config("gta5/adaptsegnet_r101.py", {"train_cfg.max_iters": 100})
    assert config.param_scheduler[-1].end == 250_000
