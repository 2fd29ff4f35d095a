"""Saving and loading the whole training state as one safetensors file."""

from pathlib import Path

import torch
from mmengine.dist import is_main_process
from torch import Tensor

from ..io.weights import load_state_dict_strict, read_weights, strip_prefix
from ..learning import Learner
from ..runs.run_directory import RunDirectory
from ..runs.tensor_files import read_tensor_metadata, write_tensors
from ..runs.usage import ResourceUsage
from ..utils.distributed import synchronize_processes
from .monitor import TrainingMonitor
from .optimizer import LearnerOptimWrapper, list_parameters

LEARNER_PREFIX = "learner."
OPTIMIZER_PREFIX = "optimizer."


class CheckpointManager:
    """Writes the checkpoints, the final model and `usage.json` of a run.

    Optimizer state is stored by parameter name. Learning rates and random state are not stored, since
    they are functions of the step.

    Attributes:
        saved_step: The step of the latest checkpoint.
    """

    def __init__(
        self,
        run_directory: RunDirectory,
        learner: Learner,
        optim_wrapper: LearnerOptimWrapper,
        monitor: TrainingMonitor,
    ) -> None:
        self.run_directory = run_directory
        self.learner = learner
        self.optim_wrapper = optim_wrapper
        self.monitor = monitor
        self.saved_step = 0
        self._previous_usage: ResourceUsage | None = None
        self._records_usage = True

    def load_checkpoint(self, path: Path) -> None:
        """Restore the learner and the optimizers from `path`."""
        metadata = read_tensor_metadata(path)
        tensors = read_weights(path)
        load_state_dict_strict(self.learner, strip_prefix(tensors, LEARNER_PREFIX), path)
        self._load_optimizer_states(tensors)
        if self.optim_wrapper.scaler and metadata.scaler_state:
            self.optim_wrapper.scaler.load_state_dict(metadata.scaler_state)
        self.saved_step = int(self.learner.steps_done)
        self._previous_usage = ResourceUsage.read(self.run_directory.usage_path)
        self._records_usage = self._previous_usage is not None  # a partial total would mislead

    def save_checkpoint(self, seconds: float, step_count: int) -> None:
        """Replace the checkpoint, unless it has the current step. Every process must call this.

        Args:
            seconds, step_count: The training that this process has done.
        """
        step = int(self.learner.steps_done)
        if step <= self.saved_step:
            return
        self.monitor.check_state()
        if is_main_process():
            self._write_checkpoint()
            self._write_usage(seconds, step_count)
        synchronize_processes()  # the launcher would kill the writing process if another one exited
        self.saved_step = step

    def save_model(self, seconds: float, step_count: int) -> None:
        """Write the predicting segmentor after the last step. The arguments are as for `save_checkpoint`."""
        self.monitor.check_state()
        if is_main_process():
            weights = self.learner.predictor.state_dict()
            write_tensors(self.run_directory.model_path, weights, class_names=self.learner.classes.names)
            self._write_usage(seconds, step_count)
            self.run_directory.previous_checkpoint_path.unlink(missing_ok=True)

    def _write_usage(self, seconds: float, step_count: int) -> None:
        if self._records_usage:
            ResourceUsage.measure(seconds, step_count, self._previous_usage).write(
                self.run_directory.usage_path
            )

    def _write_checkpoint(self) -> None:
        tensors = {LEARNER_PREFIX + key: value for key, value in self.learner.state_dict().items()}
        states: dict[Tensor, dict] = {}
        for optimizer in self.optim_wrapper.optimizers:
            states.update(optimizer.state)
        for name, parameter in self.learner.named_parameters():
            for state_name, value in states.get(parameter, {}).items():
                if value is not None:
                    tensors[f"{OPTIMIZER_PREFIX}{name}:{state_name}"] = torch.as_tensor(value)
        predictor_name = "teacher.segmentor." if self.learner.predict_with == "teacher" else "student."
        scaler = self.optim_wrapper.scaler
        write_tensors(
            self.run_directory.checkpoint_path,
            tensors,
            self.run_directory.previous_checkpoint_path,
            class_names=self.learner.classes.names,
            predictor_prefix=LEARNER_PREFIX + predictor_name,
            scaler_state=scaler.state_dict() if scaler else None,
        )

    def _load_optimizer_states(self, tensors: dict[str, Tensor]) -> None:
        parameters = dict(self.learner.named_parameters())
        states: dict[Tensor, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            if not key.startswith(OPTIMIZER_PREFIX):
                continue
            name, _, state_name = key.removeprefix(OPTIMIZER_PREFIX).rpartition(":")
            parameter = parameters[name]
            if value.shape == parameter.shape:  # a fused update needs the parameter's memory format
                state = torch.empty_like(parameter).copy_(value)
            else:
                state = value.clone()
            states.setdefault(parameter, {})[state_name] = state
        for optimizer in self.optim_wrapper.optimizers:
            indexed_states = {
                index: states[parameter]
                for index, parameter in enumerate(list_parameters(optimizer))
                if parameter in states
            }
            optimizer.load_state_dict({**optimizer.state_dict(), "state": indexed_states})
