"""Planning a schedule from a measured iteration time, and training it within a time limit."""

import copy
import math
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import get_world_size
from mmengine.hooks import Hook

from ..engine import LearnerRunner
from ..engine.data import TrainingData
from ..engine.dry_run import measure_training_times
from ..engine.runner import run_training
from ..evaluation import Report
from ..io.classes import ClassSet
from ..runs.config import get_enabled_entries, serialize_config
from ..runs.resume import check_config_resumes
from ..runs.run_directory import RunDirectory, convert_to_final_paths
from ..runs.run_output import RunOutput
from ..utils.distributed import is_under_torchrun
from ..utils.errors import InputError
from ..utils.files import write_json

MIN_STEP_COUNT = 30
MAX_STEP_COUNT = 20_000
WARNING_STEP_COUNT = 100  # a budget for fewer steps gives a poor model
STEP_TIME_FACTOR = 1.2  # a whole step over its passes: the optimizer, the EMA update and a margin
MAX_MINUTES = 7 * 24 * 60
SHUTDOWN_SECONDS = 2.5  # to save the model, write the report and exit
LATENESS_TOLERANCE = 0.05  # of the time limit
# Left out of `config.json`, so that training that file cannot replace the run that holds it.
RUN_SPECIFIC_KEYS = ("work_dir", "overwrite", "resume", "planned_by")


@dataclass(frozen=True)
class SchedulePlan:
    """The settings that depend on the number of steps."""

    max_iters: int
    ema_decay: float
    log_interval: int
    checkpoint_interval: int


def count_affordable_steps(iteration_seconds: float, available_seconds: float) -> int:
    """Return how many steps fit, given the time of one step's forward and backward passes."""
    return int(available_seconds / (STEP_TIME_FACTOR * iteration_seconds))


def plan_schedule(iteration_seconds: float, available_seconds: float) -> SchedulePlan:
    """Return the schedule of the affordable steps, limited to `MIN_STEP_COUNT` and `MAX_STEP_COUNT`."""
    affordable_count = count_affordable_steps(iteration_seconds, available_seconds)
    return build_schedule(min(MAX_STEP_COUNT, max(MIN_STEP_COUNT, affordable_count)))


def build_schedule(step_count: int) -> SchedulePlan:
    """Return the schedule of `step_count` steps."""
    return SchedulePlan(
        max_iters=step_count,
        ema_decay=1 - min(0.5, 20 / step_count),
        log_interval=max(5, step_count // 40),
        checkpoint_interval=max(500, step_count // 4),
    )


def apply_schedule(config: Config, plan: SchedulePlan) -> Config:
    """Return a copy of `config` with `plan`. Its decay has no `end`, and so follows `max_iters`."""
    config = copy.deepcopy(config)
    config.train_cfg.max_iters = plan.max_iters
    config.learner.teacher.decay = plan.ema_decay
    config.default_hooks.logger.interval = plan.log_interval
    config.default_hooks.checkpoint.interval = plan.checkpoint_interval
    return config


def truncate_schedule(config: Config, max_iters: int) -> Config:
    """Return a copy of `config` that stops after `max_iters` steps, with unchanged learning rates."""
    config = copy.deepcopy(config)
    config.param_scheduler[-1].setdefault("end", config.train_cfg.max_iters)
    config.train_cfg.max_iters = max_iters
    return config


class TimeLimit:
    """The deadline of a command.

    Args:
        start_time: The `time.monotonic()` from which `minutes` count, by default now.

    Attributes:
        deadline: The `time.monotonic()` by which evaluation must have ended.
    """

    def __init__(self, minutes: float, start_time: float | None = None) -> None:
        if is_under_torchrun() or get_world_size() > 1:
            raise InputError(
                "`minutes` does not support distributed training. Run the command in one process, "
                "without torchrun or another launcher."
            )
        if not 0 < minutes <= MAX_MINUTES:
            raise InputError(f"`minutes` must be above 0 and at most {MAX_MINUTES}, not {minutes}.")
        self.minutes = minutes
        start_time = time.monotonic() if start_time is None else start_time
        self.deadline = start_time + 60 * minutes - SHUTDOWN_SECONDS

    @property
    def remaining_seconds(self) -> float:
        return self.deadline - time.monotonic()

    def exclude_time_since(self, start_time: float) -> None:
        """Extend the deadline by the time since `start_time`, which a download took."""
        self.deadline += time.monotonic() - start_time

    def warn_if_exceeded(self) -> None:
        excess_seconds = -self.remaining_seconds - SHUTDOWN_SECONDS
        if excess_seconds > LATENESS_TOLERANCE * 60 * self.minutes:
            warnings.warn(
                f"This took {excess_seconds:.0f} s longer than `minutes`={self.minutes}.", stacklevel=2
            )


def _write_reusable_config(config: Config, output: RunOutput) -> None:
    entries = convert_to_final_paths(serialize_config(config))
    path = output.directory.config_path
    write_json(path, {key: value for key, value in entries.items() if key not in RUN_SPECIFIC_KEYS})
    output.register_path(path)


class DeadlineHook(Hook):
    """Ends training at `deadline` if the machine has slowed down, and stores the shortened schedule.

    The teacher's EMA compensates for the learning rate that has not decayed.
    """

    priority = "HIGHEST"

    def __init__(self, config: Config, output: RunOutput, deadline: float) -> None:
        self.config = config
        self.output = output
        self.deadline = deadline

    def before_run(self, runner: LearnerRunner) -> None:
        _write_reusable_config(self.config, self.output)

    def before_train_iter(self, runner: LearnerRunner, batch_idx: int, data_batch: Any = None) -> None:
        step = batch_idx + 1
        if time.monotonic() > self.deadline and MIN_STEP_COUNT <= step < runner.max_iters:
            runner.train_loop.max_iters = step
            config = truncate_schedule(self.config, step)
            self.output.directory.write_description(serialize_config(config), runner.classes)
            _write_reusable_config(config, self.output)


def train_until(
    deadline: float,
    config: Config,
    classes: ClassSet,
    output: RunOutput,
    content_hashes: Mapping[str, str] | None = None,
    hooks: Sequence[Hook] = (),
) -> Report:
    """Time a few iterations of `config`, and train as many as fit before the `time.monotonic()` `deadline`.

    The schedule becomes part of the run's config, so resuming or repeating the run needs no clock.

    Args:
        content_hashes: As for `LearnerRunner`.
    """
    data = TrainingData(config, classes)
    times = measure_training_times(config, data)
    available_seconds = deadline - time.monotonic() - times.setup_seconds
    plan = plan_schedule(times.iteration_seconds, available_seconds)
    if count_affordable_steps(times.iteration_seconds, available_seconds) < WARNING_STEP_COUNT:
        warnings.warn(
            f"There is time for only {plan.max_iters} steps. Raise `minutes` for a much better model.",
            stacklevel=2,
        )
    config = apply_schedule(config, plan)
    return run_training(
        config, output, data, content_hashes, [DeadlineHook(config, output, deadline), *hooks]
    )


def train_steps(
    step_count: int, config: Config, output: RunOutput, content_hashes: Mapping[str, str] | None = None
) -> Report:
    """Train `config` for `step_count` steps, however long that takes."""
    config = apply_schedule(config, build_schedule(step_count))
    return run_training(config, output, None, content_hashes, [DeadlineHook(config, output, math.inf)])


def check_option_unchanged(run: RunDirectory, name: str, stored_value: object, value: object) -> None:
    """Raise `InputError` if the option `name` differs from the one with which `run` was started."""
    if value != stored_value:
        raise InputError(
            f"Cannot resume {run.path}: it was started with other {name}. `{name}` is {value}, "
            f"but was {stored_value}."
        )


def read_stored_plan(run: RunDirectory, command: str, classes: ClassSet, seed: int) -> Config:
    """Return the config with which `command` started `run`. Its `planned_by[command]` is the request.

    Raises:
        InputError: Another command started the run, or `classes` or `seed` differs.
    """
    config, stored_classes = run.read(to_train=True)
    if not isinstance(get_enabled_entries(config, "planned_by").get(command), dict):
        raise InputError(f"Cannot resume {run.path}: it was not started by `dalab {command}`.")
    check_option_unchanged(run, "classes", stored_classes.names, classes.names)
    check_option_unchanged(run, "seed", get_enabled_entries(config, "randomness").get("seed"), seed)
    check_config_resumes(run, config, classes)  # a finished run needs its checkpoint
    return Config({**config, "work_dir": str(run.path), "resume": True, "overwrite": False})


def check_paths_moved(run: RunDirectory, name: str, stored_paths: list[str], paths: list[str]) -> None:
    """Raise `InputError` unless `paths` can be the inputs that `run` was started with at `stored_paths`.

    If the run has content hashes, they decide later. A run of dalab 0.1.0 has none, so it accepts another
    path only if the stored one no longer exists.

    Args:
        name: What the paths are, for the message.
    """
    has_content_hashes = bool(run.read_description().content_hashes)
    can_be_same = len(paths) == len(stored_paths) and all(
        has_content_hashes or path == stored_path or not Path(stored_path).exists()
        for path, stored_path in zip(paths, stored_paths, strict=True)
    )
    if not can_be_same:
        raise InputError(
            f"Cannot resume {run.path}: it was started with other {name}: {stored_paths}, not {paths}."
        )


def resume_plan(
    config: Config,
    output: RunOutput,
    content_hashes: Mapping[str, str] | None = None,
    hooks: Sequence[Hook] = (),
) -> Report:
    """Finish the result of `read_stored_plan`, however long that takes."""
    config_path = output.directory.config_path
    if not config_path.exists():
        _write_reusable_config(config, output)
    report = run_training(config, output, content_hashes=content_hashes, hooks=hooks)
    if output.is_unedited(config_path):  # the data may have moved, and training has verified its content
        _write_reusable_config(config, output)
    return report
