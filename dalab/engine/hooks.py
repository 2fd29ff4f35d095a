"""Logging and checkpoint hooks. They synchronise with the GPU only at their intervals."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from mmengine.dist import all_reduce, is_main_process
from mmengine.hooks import Hook
from mmseg.registry import HOOKS
from PIL import Image
from torch import Tensor

from ..utils.console import create_progress_bar, message_console
from ..utils.errors import InputError
from ..utils.files import write_atomically
from .step_images import draw_step

if TYPE_CHECKING:
    from .runner import LearnerRunner


def _format_duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{whole_seconds:02d}"


class IntervalHook(Hook):
    """Base class of hooks that act every `interval` steps, and after the last step."""

    def __init__(self, interval: int) -> None:
        if not isinstance(interval, int) or interval < 1:
            raise InputError(f"`interval` must be a positive number of steps, not {interval}.")
        self.interval = interval

    def is_due(self, runner: "LearnerRunner") -> bool:
        return self.every_n_train_iters(runner, self.interval) or self.is_last_train_iter(runner)


@HOOKS.register_module()
class ProgressHook(IntervalHook):
    """Shows a progress bar, and logs the mean losses of every `interval` steps, also to TensorBoard."""

    priority = "BELOW_NORMAL"
    totals: Tensor | float
    step_count: int

    def before_train(self, runner: "LearnerRunner") -> None:
        self.progress_bar = runner.cleanup.enter_context(create_progress_bar(visible=is_main_process()))
        self.task_id = self.progress_bar.add_task("Training", total=runner.max_iters, completed=runner.iter)
        self._start_interval()

    def after_val(self, runner: "LearnerRunner") -> None:
        self._start_interval()

    def after_train_iter(
        self, runner: "LearnerRunner", batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self.totals = self.totals + torch.stack([value.float() for value in outputs.values()])
        self.step_count += 1
        self.progress_bar.advance(self.task_id)
        if self.is_due(runner):
            means = torch.as_tensor(self.totals) / self.step_count
            all_reduce(means, "mean")
            self._log_interval(runner, dict(zip(outputs, means.tolist(), strict=True)))
            self._start_interval()

    def _start_interval(self) -> None:
        self.totals = 0.0
        self.step_count = 0
        self.start_time = time.perf_counter()

    def _log_interval(self, runner: "LearnerRunner", means: Mapping[str, float]) -> None:
        runner.monitor.check_losses()
        step = runner.iter + 1
        loss = sum(value for name, value in means.items() if "loss" in name)
        step_seconds = (time.perf_counter() - self.start_time) / self.step_count
        learning_rate = runner.optim_wrapper.param_groups[0]["lr"]
        values = {**means, "loss": loss, "lr": learning_rate, "seconds_per_step": step_seconds}
        runner.recorder.record_scalars(step, "train", values)
        formatted_values = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
        runner.recorder.record_message(f"Step {step}: {formatted_values}")
        self.progress_bar.update(self.task_id, description=f"Training, loss {loss:.3f}")
        if is_main_process() and not message_console.is_terminal:
            remaining_time = _format_duration(step_seconds * (runner.max_iters - step))
            message_console.print(
                f"Step {step}/{runner.max_iters}: loss {loss:.3f}, {step_seconds:.3f} s a step, "
                f"{remaining_time} left"
            )


@HOOKS.register_module()
class PicturesHook(IntervalHook):
    """Draws inputs, mixes, pseudo-labels and predictions to the run's `pictures/` and to TensorBoard."""

    def after_train_iter(
        self, runner: "LearnerRunner", batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        step = runner.model.last_step
        if not (
            is_main_process() and step and step.visualizations and (self.is_due(runner) or runner.iter == 0)
        ):
            return
        image = draw_step(step, runner.model.classes)
        with write_atomically(
            runner.run_directory.image_directory / f"step_{runner.iter + 1:06d}.jpg"
        ) as path:
            Image.fromarray(image).save(path, "JPEG", quality=90)
        runner.recorder.record_image(runner.iter + 1, "train", image)


@HOOKS.register_module()
class SaveHook(IntervalHook):
    """Replaces the run's checkpoint every `interval` steps, whatever the scores."""

    priority = "VERY_LOW"
    is_pending = False

    def after_train_iter(
        self, runner: "LearnerRunner", batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self.is_pending |= self.is_due(runner)
        # Accumulated gradients are not saved, so wait for their update.
        if self.is_pending and runner.optim_wrapper.should_update():
            self.is_pending = False
            runner.save_state()
