"""Interrupting training runs, and comparing their files."""

import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmseg.registry import HOOKS
from safetensors.torch import load_file
from torch.testing import assert_close

import dalab
from dalab.planning import budget, config_builders, timed
from dalab.runs.run_directory import RunDirectory
from tests.utils.processes import call_without_gpu


@HOOKS.register_module(force=True)
class FailureInjectionHook(Hook):
    """Causes `failure` on `rank` before the zero-based `step`; with `only_from_start`, not after a resume."""

    def __init__(self, failure, step, rank=0, only_from_start=False):
        self.failure = failure
        self.step = step
        self.rank = rank
        self.only_from_start = only_from_start

    def before_train(self, runner):
        self.is_enabled = runner.rank == self.rank and not (self.only_from_start and runner.iter)

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if batch_idx != self.step or not self.is_enabled:
            return
        if self.failure == "interrupt":
            raise KeyboardInterrupt
        if self.failure == "full disk":
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
        elif self.failure == "nan":
            runner.model.objectives.mix.weight = float("nan")
        elif self.failure == "collapse":
            runner.model.teacher.segmentor.decode_head.conv_seg.bias[2] = 1e9
        elif self.failure == "out of memory":
            torch.empty(2**60, dtype=torch.uint8)
        else:
            assert os.getpgrp() == os.getpid(), "only a process of `start_process` may signal its group"
            os.killpg(0, signal.Signals[self.failure])


@HOOKS.register_module(force=True)
class StateDumpHook(Hook):
    """Saves each rank's final state dict to `rank<rank>.pt`."""

    def after_train(self, runner):
        torch.save(runner.model.state_dict(), Path(runner.work_dir, f"rank{runner.rank}.pt"))


def inject_failure(failure, step, **options):
    """Return the config options that add a `FailureInjectionHook`."""
    return {"custom_hooks": [dict(type="FailureInjectionHook", failure=failure, step=step, **options)]}


def train_from_dict(config, run_directory, options=None, resume=True, overwrite=False):
    """Train a plain dict, which can be sent to a child process."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    dalab.train(Config(config), run_directory, options, resume, overwrite)


def train_on_cpu(config, run_directory, options=None, resume=False, overwrite=False):
    """Train where results are bit-exact, also on a machine with a GPU."""
    call_without_gpu(train_from_dict, config.to_dict(), run_directory, options, resume, overwrite)


@contextmanager
def limit_planned_steps(step_count):
    """Make the plans of `fit` and `distill` small, and so independent of the clock."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timed, "MAX_STEP_COUNT", step_count)
        patch.setattr(budget, "MAX_TOKEN_COUNT", 128)
        patch.setattr(budget, "MIN_TOKEN_COUNT", 128)
        patch.setattr(config_builders, "FIT_CROP_SIZE", (64, 64))
        yield


def read_saved_step(run_directory):
    return int(load_file(RunDirectory(run_directory).find_latest_checkpoint())["learner.steps_done"])


def read_tensor_files(directory):
    return {str(path.relative_to(directory)): load_file(path) for path in directory.rglob("*.safetensors")}


def assert_same_tensors(actual_directory, expected_directory):
    expected = read_tensor_files(expected_directory)
    assert expected
    assert_close(read_tensor_files(actual_directory), expected, rtol=0, atol=0)


def read_visible_files(directory):
    """Return the content of each file by relative name, without logs and dalab's hidden records."""
    names = (path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())
    return {
        name: (directory / name).read_bytes()
        for name in names
        if not name.startswith(".") and not name.endswith(".log")
    }
