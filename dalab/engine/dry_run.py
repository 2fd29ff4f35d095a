"""Forward and backward passes before training, which leave the learner unchanged."""

import copy
import itertools
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import torch
from mmengine.config import Config
from mmengine.logging import print_log
from mmengine.registry import DefaultScope
from mmengine.runner import set_random_seed

from ..datasets import MultiStreamDataset, RoadScenes
from ..evaluation.domains import predict_frame
from ..inference.predictor import Predictor
from ..learning import Learner
from ..utils.allocator import retain_freed_memory
from ..utils.device import translate_oom_error
from ..utils.errors import InputError
from ..utils.timing import measure_median_time
from .building import (
    build_acceleration_config,
    build_learner,
    build_optim_wrapper,
    get_seed,
    release_step_state,
)
from .data import TrainingData
from .evaluator import EVALUATION_OOM_ADVICE
from .loop import TRAINING_OOM_ADVICE
from .optimizer import LearnerOptimWrapper


class TrainingTimes(NamedTuple):
    """The seconds to build a learner, and those of the forward and backward passes of one iteration."""

    setup_seconds: float
    iteration_seconds: float


@contextmanager
def _translate_shape_errors(action: str, oom_advice: str) -> Iterator[None]:
    """Report mismatched or excessive sizes, which fail deep inside torch, as errors of the config."""
    try:
        with translate_oom_error(action, oom_advice):
            yield
    except InputError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        print_log(traceback.format_exc(), "current")
        raise InputError(
            f"{action} failed: {error}\nCheck `model` against `crop_size`, `batch_size` and the domains' "
            "`scale`. The run's log has the traceback."
        ) from error


def run_sanity_check(
    learner: Learner,
    optim_wrapper: LearnerOptimWrapper,
    batches: MultiStreamDataset,
    domains: Mapping[str, RoadScenes],
    precision: str,
) -> None:
    """Run one training pass, and one prediction on the largest frame of each domain.

    This finds errors that only a real pass shows, such as crops that cannot be mixed or frames too large
    for the memory. It restores the learner's buffers and gradients.
    """
    saved_buffers = [(buffer, buffer.clone()) for buffer in learner.buffers()]
    with _translate_shape_errors("A trial step", TRAINING_OOM_ADVICE):
        learner.train().compute_gradients(batches[0], optim_wrapper)
    optim_wrapper.zero_grad()
    for buffer, saved_buffer in saved_buffers:
        buffer.copy_(saved_buffer)
    predictor = Predictor.with_precision(learner.eval().predictor, precision)
    for name, domain in domains.items():
        with _translate_shape_errors(f"A trial prediction on domains.{name}", EVALUATION_OOM_ADVICE):
            predict_frame(predictor, domain.load(domain.largest_frame_index))


def measure_training_times(config: Config, data: TrainingData) -> TrainingTimes:
    """Time a temporary learner of `config` on the batches of `data`, which this builds.

    The learner is seeded as the runner's is, so the tokens that `data` caches are valid for that one.
    """
    config = copy.deepcopy(config)
    seed = get_seed(config)
    set_random_seed(seed)
    if config.get("env_cfg", {}).get("cudnn_benchmark"):
        torch.backends.cudnn.benchmark = True
    with DefaultScope.overwrite_default_scope("mmseg"):
        start_time = time.monotonic()
        learner = build_learner(config, data.classes, data.is_labelled)
        optim_wrapper = build_optim_wrapper(config, learner)
        setup_seconds = time.monotonic() - start_time
        precision = build_acceleration_config(config).precision
        batches = data.get_batches(Predictor.with_precision(learner.student, precision), seed)
    batch_indices = itertools.count()

    def run_passes() -> None:
        logs = learner.train().compute_gradients(batches[next(batch_indices)], optim_wrapper)
        next(iter(logs.values())).item()  # synchronises with the GPU

    with (
        _translate_shape_errors("A trial step", TRAINING_OOM_ADVICE),
        retain_freed_memory(learner.steps_done.is_cpu),
    ):
        iteration_seconds = measure_median_time(run_passes, min_call_count=10, warmup_call_count=2)
    release_step_state(learner)
    return TrainingTimes(setup_seconds, iteration_seconds)
