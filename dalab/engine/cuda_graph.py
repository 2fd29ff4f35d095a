"""Replaying the learner's forward and backward passes as one CUDA graph.

With the small batches of domain adaptation, a GPU spends most of an eager step waiting for Python to launch
its kernels. A graph launches them all at once. It repeats the captured kernels exactly, so it is correct
only if the step neither synchronises with the host nor draws random numbers there.
"""

import logging
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from mmengine.logging import print_log
from torch import Tensor

from ..learning.learner import Learner, LoaderData
from .optimizer import LearnerOptimWrapper

WARMUP_STEP_COUNT = 3  # eager steps, in which cuDNN chooses kernels; the last is checked for synchronisation
# Modules of other packages may keep Python state, such as a step counter, which a replay would not update.
REPLAYABLE_PACKAGES = {"dalab", "mmcv", "mmengine", "mmseg", "timm", "torch", "torchvision"}


def _get_host_random_state() -> tuple[object, ...]:
    numpy_state: Any = np.random.get_state()  # noqa: NPY002
    torch_state = torch.get_rng_state().numpy().tobytes()
    return random.getstate(), numpy_state[1].tobytes(), numpy_state[2], torch_state


@contextmanager
def _record_sync_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Collect the block's warnings, which include one for each synchronisation with the GPU."""
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        previous_mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield caught_warnings
        finally:
            torch.cuda.set_sync_debug_mode(previous_mode)


class CUDAGraphRunner:
    """A `Learner.gradient_runner` that replays `compute_gradients`, or stays eager if a replay would differ.

    Args:
        trust_custom_modules: Also replay modules from outside `REPLAYABLE_PACKAGES`.

    Attributes:
        fallback_reason: Why the step runs eagerly, or an empty string.
    """

    def __init__(self, learner: Learner, trust_custom_modules: bool = False) -> None:
        self.learner = learner
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream = torch.cuda.Stream()
        self.call_count = 0
        self.is_frozen = learner.is_frozen
        self.static_inputs: LoaderData = {}
        self.static_logs: dict[str, Tensor] = {}
        self.fallback_reason = ""
        custom_types = [
            type(module).__name__
            for module in learner.modules()
            if type(module).__module__.split(".")[0] not in REPLAYABLE_PACKAGES
        ]
        if custom_types and not trust_custom_modules:
            self.fallback_reason = f"{custom_types[0]} is not known to be replayable (see fast.cuda_graph)"

    def __call__(self, data: LoaderData, optim_wrapper: LearnerOptimWrapper) -> dict[str, Tensor]:
        if self.is_frozen != self.learner.is_frozen:  # freezing changes the kernels, so capture again
            self.is_frozen = self.learner.is_frozen
            self.call_count = 0
            self.graph = None
        self.call_count += 1
        if self.call_count <= WARMUP_STEP_COUNT:
            return self._run_warmup_step(data, optim_wrapper)
        if self.fallback_reason:
            return self.learner.compute_gradients(data, optim_wrapper)
        if self.graph is None:
            self.graph = self._capture_graph(data, optim_wrapper)
        for stream_name, fields in data.items():
            for name, field in fields.items():
                self.static_inputs[stream_name][name].copy_(field, non_blocking=True)
        self.graph.replay()
        return self.static_logs

    def _copy_to_device(self, data: LoaderData) -> LoaderData:
        device = self.learner.steps_done.device
        return {
            stream_name: {name: field.to(device, copy=True) for name, field in fields.items()}
            for stream_name, fields in data.items()
        }

    def _run_warmup_step(self, data: LoaderData, optim_wrapper: LearnerOptimWrapper) -> dict[str, Tensor]:
        data = self._copy_to_device(data)
        random_state = _get_host_random_state()
        is_last_warmup = self.call_count == WARMUP_STEP_COUNT
        self.stream.wait_stream(torch.cuda.current_stream())
        recorder: Any = _record_sync_warnings() if is_last_warmup else nullcontext([])
        with recorder as caught_warnings, torch.cuda.stream(self.stream):
            logs = self.learner.compute_gradients(data, optim_wrapper)
        torch.cuda.synchronize()
        for warning in caught_warnings:
            if "called a synchronizing" in str(warning.message):
                self.fallback_reason = f"{warning.filename}, line {warning.lineno}, waits for the GPU"
                break
        if random_state != _get_host_random_state():
            self.fallback_reason = "the step draws random numbers on the host"
        if is_last_warmup and self.fallback_reason:
            print_log(f"Training without a CUDA graph: {self.fallback_reason}.", "current", logging.WARNING)
        return logs

    def _capture_graph(self, data: LoaderData, optim_wrapper: LearnerOptimWrapper) -> torch.cuda.CUDAGraph:
        # The graph accumulates gradients at fixed addresses, so from now on they are zeroed, not freed.
        optim_wrapper.keep_gradients()
        self.static_inputs = self._copy_to_device(data)
        self.learner.last_step = None
        graph = torch.cuda.CUDAGraph()
        # The mode is thread-local, since the data loader's thread pins memory during the capture.
        with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
            self.static_logs = self.learner.compute_gradients(self.static_inputs, optim_wrapper)
        return graph
