"""Runs that are killed, signalled or out of disk space. They train on the CPU, where resuming is exact."""

import os

import pytest

from tests.utils.configs import METHOD_FAMILIES, build_family_config, build_tiny_config
from tests.utils.kills import kill_and_compare
from tests.utils.processes import run_process, start_process, wait_for_exit
from tests.utils.training import (
    assert_same_tensors,
    inject_failure,
    read_saved_step,
    train_from_dict,
    train_on_cpu,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("family", METHOD_FAMILIES)
def test_family_resumes_exactly_with_accumulation_and_recomputation(family, synthetic_dataset, tmp_path):
    options = {"optim_wrapper.accumulative_counts": 2, "default_hooks.checkpoint.interval": 3}
    config = build_family_config(synthetic_dataset, family, 6, **options)
    train_on_cpu(config, tmp_path / "expected")
    with pytest.raises(KeyboardInterrupt):
        train_on_cpu(config, tmp_path / "run", {"fast.recompute": True, **inject_failure("interrupt", 5)})
    train_on_cpu(config, tmp_path / "run", {"fast.recompute": True}, resume=True)
    assert_same_tensors(tmp_path / "run", tmp_path / "expected")


SGD_WITH_ACCUMULATION = {
    "optim_wrapper.accumulative_counts": 2,
    "optim_wrapper.optimizer": dict(type="SGD", lr=0.1, momentum=0.9),
}


@pytest.mark.parametrize("options", [{}, SGD_WITH_ACCUMULATION])
def test_resume_is_exact_with_other_workers_and_validation_interval(synthetic_dataset, tmp_path, options):
    config = build_tiny_config(synthetic_dataset, 9, **options, **{"default_hooks.checkpoint.interval": 5})
    train_on_cpu(config, tmp_path / "expected", {"train_cfg.val_interval": 3})
    with pytest.raises(KeyboardInterrupt):
        train_on_cpu(config, tmp_path / "run", inject_failure("interrupt", 7))
    assert read_saved_step(tmp_path / "run") in (5, 6)
    train_on_cpu(config, tmp_path / "run", {"num_workers": 2}, resume=True)
    assert_same_tensors(tmp_path / "run", tmp_path / "expected")


def test_runs_resume_exactly_after_random_kills(synthetic_dataset, tmp_path):
    config = build_family_config(synthetic_dataset, "advent", 12, **{"default_hooks.checkpoint.interval": 2})
    assert kill_and_compare(config, tmp_path, kill_count=6, seed=0).total() == 6


@pytest.fixture(scope="module")
def config(synthetic_dataset):
    return build_family_config(synthetic_dataset, "best", 10, **{"default_hooks.checkpoint.interval": 4})


@pytest.fixture(scope="module")
def uninterrupted_run(config, tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    train_on_cpu(config, directory)
    return directory


@pytest.mark.parametrize(("signal_name", "expected_status"), [("SIGTERM", 143), ("SIGINT", 1)])
def test_signal_to_process_group_saves_first(
    signal_name, expected_status, config, uninterrupted_run, tmp_path
):
    run = tmp_path / "run"
    options = {"num_workers": 1, **inject_failure(signal_name, 6)}
    assert (
        run_process(train_from_dict, config.to_dict(), run, options, log=tmp_path / "log") == expected_status
    )
    assert read_saved_step(run) == 7
    assert "Stopped after step 7" in (tmp_path / "log").read_text()
    train_on_cpu(config, run, resume=True)
    assert_same_tensors(run, uninterrupted_run)


def test_full_disk_keeps_last_checkpoint(config, uninterrupted_run, tmp_path):
    run = tmp_path / "run"
    options = inject_failure("full disk", 5)
    assert run_process(train_from_dict, config.to_dict(), run, options, log=tmp_path / "log") == 1
    assert read_saved_step(run) == 4
    assert "Free disk space" in (tmp_path / "log").read_text()
    train_on_cpu(config, run, resume=True)
    assert_same_tensors(run, uninterrupted_run)


@pytest.mark.parametrize("length", [0, 50, 10**6])
def test_truncated_checkpoint_falls_back_to_previous(length, config, uninterrupted_run, tmp_path):
    run = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train_on_cpu(config, run, inject_failure("interrupt", 9))
    os.truncate(run / "checkpoint.safetensors", length)
    assert run_process(train_from_dict, config.to_dict(), run, log=tmp_path / "log") == 0
    assert "from step 4" in (tmp_path / "log").read_text()
    assert_same_tensors(run, uninterrupted_run)


def test_concurrent_runs_share_an_empty_cache(config, uninterrupted_run, tmp_path):
    runs = [tmp_path / "first", tmp_path / "second"]
    cache = str(tmp_path / "cache")
    processes = [start_process(train_from_dict, config.to_dict(), run, DALAB_CACHE=cache) for run in runs]
    assert [wait_for_exit(process) for process in processes] == [0, 0]
    for run in runs:
        assert_same_tensors(run, uninterrupted_run)
