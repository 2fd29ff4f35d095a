"""The training loop."""

import time
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from mmengine.runner import BaseLoop
from mmseg.registry import LOOPS
from torch.utils.data import DataLoader

from ..utils.allocator import retain_freed_memory
from ..utils.console import message_console
from ..utils.device import translate_oom_error
from ..utils.errors import InputError
from .monitor import DataTimeMonitor
from .signals import SignalHandler

if TYPE_CHECKING:
    from .runner import LearnerRunner

TRAINING_OOM_ADVICE = (
    "Lower the streams' `batch_size` or `crop_size`, or set `fast.recompute=True`. "
    "`optim_wrapper.accumulative_counts` compensates for smaller batches."
)


def seed_step(seed: int, rank: int, step: int) -> None:
    """Seed torch from `seed`, `rank` and `step`, so that there is no random state to save."""
    step_seed = int(np.random.SeedSequence([seed, rank, step]).generate_state(1)[0])
    torch.default_generator.manual_seed(step_seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(step_seed)


@LOOPS.register_module()
class StepLoop(BaseLoop):
    """Runs `max_iters` steps, and scores the domains every `val_interval` steps.

    Unlike `IterBasedTrainLoop`, it resumes without replaying data and seeds every step.

    Attributes:
        step_count, seconds: The steps that this process has run, and their time.
    """

    runner: "LearnerRunner"
    # MMEngine's hooks read these.
    epoch = 0
    max_epochs = 1

    def __init__(
        self, runner: "LearnerRunner", dataloader: DataLoader, max_iters: int, val_interval: int | None = None
    ) -> None:
        super().__init__(runner, dataloader)
        self.max_iters = max_iters
        self.val_interval = val_interval or max_iters
        for name, value in (("max_iters", self.max_iters), ("val_interval", self.val_interval)):
            if not isinstance(value, int) or value < 1:
                raise InputError(f"`{name}` must be a positive number of steps, not {value}.")
        self.iter = 0
        self.step_count = 0
        self.seconds = 0.0
        self._data_time_monitor = DataTimeMonitor()
        self._zero_rate_step_count = 0

    def run(self) -> torch.nn.Module:
        runner = self.runner
        signal_handler = SignalHandler()
        self.dataloader.sampler.start_step = self.iter
        batches: Any = iter(self.dataloader)
        if self.dataloader.num_workers:  # they ignore signals, so nothing else would end them
            runner.cleanup.callback(batches.__del__)
        runner.call_hook("before_train")
        runner.model.train()
        while self.iter < self.max_iters:
            with (
                signal_handler,
                translate_oom_error("A training step", TRAINING_OOM_ADVICE),
                retain_freed_memory(runner.model.steps_done.is_cpu),
            ):
                is_stop_requested = self._run_until_validation(batches, signal_handler)
            if is_stop_requested:
                message_console.print(
                    f"Stopped after step {self.iter}, which is saved. Resume the run to continue."
                )
                signal_handler.raise_deferred_signal()
            if self.iter < self.max_iters:
                runner.evaluator.evaluate(self.iter)
                runner.call_hook("after_val")
        runner.call_hook("after_train")
        return runner.model

    def _run_until_validation(self, batches: Iterator[Any], signal_handler: SignalHandler) -> bool:
        """Train until a validation, the last step or a signal, and return whether a signal was received.

        The run is saved before an intermediate validation and after a signal.
        """
        is_validation_due = False
        previous_time = time.perf_counter()
        while True:
            previous_time = self._run_step(batches, previous_time)
            is_validation_due |= self.iter % self.val_interval == 0
            is_last_step = self.iter >= self.max_iters
            # Accumulated gradients are not saved, so validation and signals wait for their update.
            if not (self.runner.optim_wrapper.should_update() or is_last_step):
                continue
            is_stop_requested = signal_handler.is_stop_requested()
            if is_last_step and not is_stop_requested:
                return False
            if is_stop_requested or is_validation_due:
                self.runner.save_state()
                return signal_handler.is_stop_requested()

    def _run_step(self, batches: Iterator[Any], previous_time: float) -> float:
        """Run one step with its hooks. Counts the time from `previous_time` to the result."""
        runner = self.runner
        load_start_time = time.perf_counter()
        data = next(batches)
        data_seconds = time.perf_counter() - load_start_time
        seed_step(runner.seed, runner.rank, self.iter)
        runner.message_hub.update_info("iter", self.iter)  # where MMSegmentation's modules read the step
        runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=data)
        self._check_learning_rate()
        logs = runner.model.train_step(data, runner.optim_wrapper)
        runner.monitor.record_step(logs, self.iter + 1)
        # The previous step's hooks count too, since they are where the host waits for a GPU.
        end_time = time.perf_counter()
        self.seconds += end_time - previous_time
        self.step_count += 1
        self._data_time_monitor.record_step(data_seconds, end_time - previous_time)
        runner.call_hook("after_train_iter", batch_idx=self.iter, data_batch=data, outputs=logs)
        self.iter += 1
        return end_time

    def _check_learning_rate(self) -> None:
        """Warn in the second consecutive step at a learning rate of 0. One such step ends a decay."""
        if any(group["lr"] for group in self.runner.optim_wrapper.param_groups):
            self._zero_rate_step_count = 0
            return
        self._zero_rate_step_count += 1
        if self._zero_rate_step_count == 2:
            warnings.warn(
                f"The learning rate is 0 from step {self.iter} of {self.max_iters} on. "
                "Check `param_scheduler`.",
                stacklevel=2,
            )
