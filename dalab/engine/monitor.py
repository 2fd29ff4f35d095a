"""Detecting divergence, pseudo-label collapse and slow loading, with few GPU synchronisations."""

import warnings
from collections.abc import Mapping

import torch
from mmengine.dist import is_main_process
from torch import Tensor

from ..learning import Learner
from ..ops import IGNORE_INDEX
from ..utils.errors import InputError

CHECK_INTERVAL = 50  # steps
COLLAPSE_RATIO = 0.999  # a true background can have 99% of the pixels
LABEL_SAMPLING_STRIDE = 8
NO_STEP = 2**62  # larger than any step number
DATA_TIME_STEP_COUNT = 20  # warm-up steps, and then as many measured ones


class TrainingMonitor:
    """Raises `InputError` on a loss or weight that is not finite, and warns of collapsed pseudo-labels."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.step_count = 0
        self.log_names: list[str] = []
        # Broadcasts to one step number for each logged value.
        self.first_nonfinite_steps = torch.tensor(NO_STEP, device=learner.steps_done.device)
        self.pseudo_label_counts: dict[str, Tensor] = {}  # for each stream, since the last check
        self.collapsed_streams: set[str] = set()

    def record_step(self, logs: Mapping[str, Tensor], step: int) -> None:
        """Accumulate the logged values and pseudo-labels of `step`, counted from 1, on the device."""
        is_finite = torch.stack([value.float() for value in logs.values()]).isfinite()
        self.log_names = list(logs)
        self.first_nonfinite_steps = self.first_nonfinite_steps.minimum(torch.where(is_finite, NO_STEP, step))
        self._count_pseudo_labels()
        self.step_count += 1
        is_check_due = self.step_count % CHECK_INTERVAL == 0
        if is_finite.is_cpu or is_check_due:
            self.check_losses()
        if is_check_due:
            # In the first interval, the teacher has not learned anything yet.
            if self.step_count > CHECK_INTERVAL and is_main_process():
                self._warn_of_collapse(step)
            self.pseudo_label_counts.clear()

    def check_losses(self) -> None:
        """Raise `InputError` if a recorded value was not finite. This synchronises with the GPU."""
        step = int(self.first_nonfinite_steps.min())
        if step < NO_STEP:
            name = self.log_names[int(self.first_nonfinite_steps.argmin())]
            raise InputError(
                f"{name} is not finite in step {step}. No checkpoint was saved since. "
                "Lower the learning rate, or set `fast.precision='float32'`."
            )

    def check_state(self) -> None:
        """Check the losses and every tensor of the learner, before they replace a valid checkpoint."""
        self.check_losses()
        for name, tensor in self.learner.state_dict().items():
            if not tensor.isfinite().all():
                step = int(self.learner.steps_done)
                raise InputError(f"{name} is not finite by step {step}. Lower the learning rate.")

    def _count_pseudo_labels(self) -> None:
        if self.learner.last_step is None:
            return
        for stream, batch in self.learner.last_step.pseudo_labelled_batches.items():
            labels = batch.label[:, ::LABEL_SAMPLING_STRIDE, ::LABEL_SAMPLING_STRIDE].flatten().long()
            counts = self.pseudo_label_counts.setdefault(stream, labels.new_zeros(IGNORE_INDEX + 1))
            counts.scatter_add_(0, labels, torch.ones_like(labels))

    def _warn_of_collapse(self, step: int) -> None:
        for stream in self.pseudo_label_counts.keys() - self.collapsed_streams:
            counts = self.pseudo_label_counts[stream][:IGNORE_INDEX].cpu()
            if counts.max() > COLLAPSE_RATIO * counts.sum():
                self.collapsed_streams.add(stream)
                warnings.warn(
                    f"By step {step}, the pseudo-labels of streams.{stream} have collapsed to the class "
                    f"'{self.learner.classes.names[counts.argmax()]}'. Lower the learning rate or their "
                    "objective's weight, or start from a model trained on the labels alone.",
                    stacklevel=2,
                )


class DataTimeMonitor:
    """Warns once if loading takes more than half of the steps' time."""

    def __init__(self) -> None:
        self.step_count = 0
        self.data_seconds = 0.0
        self.total_seconds = 0.0

    def record_step(self, data_seconds: float, total_seconds: float) -> None:
        self.step_count += 1
        if self.step_count > DATA_TIME_STEP_COUNT:
            self.data_seconds += data_seconds
            self.total_seconds += total_seconds
        if self.step_count == 2 * DATA_TIME_STEP_COUNT and self.data_seconds > self.total_seconds / 2:
            warnings.warn(
                "Loading takes most of each step. Raise `num_workers` or DALAB_CACHE_GB, "
                "or put DALAB_CACHE on a faster disk.",
                stacklevel=2,
            )
