"""Schedules whose decay would end before `max_iters`."""

import warnings

import pytest

import dalab
from dalab import InputError
from dalab.engine.schedule import resolve_scheduler_configs
from dalab.runs.run_directory import RunDirectory
from tests.utils.configs import build_tiny_config
from tests.utils.training import assert_same_tensors, inject_failure, train_on_cpu

WARMUP = dict(type="LinearLR", start_factor=0.1, end=2)


@pytest.mark.parametrize(
    "decay", [dict(type="PolyLR"), dict(type="CosineAnnealingLR"), dict(type="LinearLR", end_factor=0)]
)
def test_decay_to_zero_is_extended_to_max_iters(decay):
    with pytest.warns(UserWarning, match="`end`=50.*max_iters=80"):
        configs = resolve_scheduler_configs([WARMUP, {**decay, "end": 50}], 80)
    assert [config["end"] for config in configs] == [2, 80]


@pytest.mark.parametrize(
    "schedulers",
    [
        [dict(type="PolyLR", end=250)],
        [dict(type="PolyLR", end=50, eta_min=1e-5)],
        [dict(type="CosineAnnealingLR", end=50), dict(type="CosineAnnealingLR", begin=50, eta_min=1e-3)],
    ],
)
def test_schedule_with_positive_final_rates_is_unchanged(schedulers):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        configs = resolve_scheduler_configs(schedulers, 80)
    assert configs == [{"by_epoch": False, **scheduler} for scheduler in schedulers]


def test_epoch_based_scheduler_is_rejected():
    with pytest.raises(InputError, match="`by_epoch` is True"):
        resolve_scheduler_configs(dict(type="PolyLR", by_epoch=True), 80)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:param_scheduler")
def test_extended_decay_is_linear_and_resumes_exactly(synthetic_dataset, tmp_path):
    options = {"default_hooks.logger.interval": 1, "default_hooks.checkpoint.interval": 4}
    config = build_tiny_config(synthetic_dataset, 6, param_scheduler=[dict(type="PolyLR", end=3)], **options)
    train_on_cpu(config, tmp_path / "expected")
    rates = [
        line["train/lr"] for line in RunDirectory(tmp_path / "expected").read_history() if "train/lr" in line
    ]
    assert rates == pytest.approx([4e-3 * (1 - step / 5) for step in range(6)])
    with pytest.raises(KeyboardInterrupt):
        train_on_cpu(config, tmp_path / "run", inject_failure("interrupt", 5))
    train_on_cpu(config, tmp_path / "run", resume=True)
    assert_same_tensors(tmp_path / "run", tmp_path / "expected")


@pytest.mark.slow
def test_other_schedule_at_rate_zero_warns(synthetic_dataset, tmp_path):
    config = build_tiny_config(
        synthetic_dataset, param_scheduler=[dict(type="MultiStepLR", milestones=[2], gamma=0)]
    )
    with pytest.warns(UserWarning, match="learning rate is 0 from step 3 of 4"):
        dalab.train(config, tmp_path)
