"""Building the learner and its optimizer wrapper from a config."""

from collections.abc import Mapping

import torch
from mmengine.config import Config
from mmengine.dist import broadcast, is_distributed
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper as build_mmengine_optim_wrapper

from ..io.classes import ClassSet
from ..learning import Learner
from ..models.acceleration.config import AccelerationConfig
from ..runs.config import get_enabled_entries
from ..runs.run_directory import RunDirectory
from ..runs.tensor_files import load_segmentor_weights
from ..utils.device import get_default_device
from ..utils.distributed import translate_distributed_errors
from ..utils.errors import InputError, check_choice, prefix_config_errors
from ..utils.registry import check_options
from .acceleration import accelerate_learner
from .optimizer import LearnerOptimWrapper

# MMEngine's wrappers count backward passes as steps, so dalab's replaces them.
OPTIM_WRAPPER_TYPES = ("LearnerOptimWrapper", "OptimWrapper", "AmpOptimWrapper")


def get_seed(config: Config) -> int:
    """Return `randomness.seed`, which is 0 by default."""
    seed = get_enabled_entries(config, "randomness").get("seed", 0)
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise InputError(f"randomness.seed must be an integer from 0 to 2**32 - 1, not {seed}.")
    return seed


def build_acceleration_config(config: Config) -> AccelerationConfig:
    """Validate and return the config's `fast` options."""
    with prefix_config_errors("fast"):
        options = get_enabled_entries(config, "fast")
        check_options(AccelerationConfig, options)
        return AccelerationConfig(**options)


def construct_learner(
    student: Mapping, options: Mapping, classes: ClassSet, is_labelled: Mapping[str, bool]
) -> Learner:
    """Return a learner without initialised weights, after checking it against the streams.

    Args:
        student, options: The config's `model` and `learner`.
        is_labelled: For each stream, whether it has labels.
    """
    with prefix_config_errors("learner"):
        check_options(Learner, options)
    try:
        learner = Learner(student=student, classes=classes, **options)
    except TypeError as error:
        raise InputError(f"learner: {error}") from error
    learner.check_streams(is_labelled)
    return learner


def build_learner(
    config: Config, classes: ClassSet, is_labelled: Mapping[str, bool], load_weights: bool = True
) -> Learner:
    """Return the config's learner, accelerated on the default device and equal in all processes.

    Args:
        is_labelled: For each stream, whether it has labels.
        load_weights: Load the pretrained weights or `load_from`. A checkpoint makes that unnecessary.
    """
    learner = construct_learner(config.model, config.learner, classes, is_labelled)
    if not (is_distributed() and torch.cuda.is_available()):
        learner.student = revert_sync_batchnorm(learner.student)
    if not load_weights:
        learner.attach_parts()
    elif config.get("load_from"):
        weights_path = RunDirectory.find_weights(config.load_from)
        load_segmentor_weights(
            learner.student, weights_path, classes.names, bool(config.get("load_new_classes"))
        )
        learner.attach_parts()
    else:
        learner.init_weights()
    learner.to(get_default_device())
    with translate_distributed_errors():
        for tensor in learner.state_dict().values():
            broadcast(tensor)
    accelerate_learner(learner, build_acceleration_config(config))
    return learner


def build_optim_wrapper(config: Config, learner: Learner) -> LearnerOptimWrapper:
    """Build the config's `optim_wrapper`, by default in the precision of `fast`."""
    defaults = {
        "constructor": "FusedOptimConstructor",
        "precision": build_acceleration_config(config).precision,
    }
    with prefix_config_errors("optim_wrapper"):
        wrapper_type = config.optim_wrapper.get("type", "LearnerOptimWrapper")
        check_choice(dict.fromkeys(OPTIM_WRAPPER_TYPES), wrapper_type, "type")
        if "optimizer" not in config.optim_wrapper:
            raise InputError(f"`optimizer` is missing; it has only {', '.join(config.optim_wrapper)}.")
        options = {**defaults, **config.optim_wrapper, "type": "LearnerOptimWrapper"}
        return build_mmengine_optim_wrapper(learner, options)


def release_step_state(learner: Learner) -> None:
    """Drop the last step and the CUDA graph. Both refer to `learner`, so they would delay freeing it."""
    learner.last_step = None
    learner.gradient_runner = None
