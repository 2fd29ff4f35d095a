"""Applying the `fast` key of a config to a learner."""

from ..learning import Learner
from ..models.acceleration.config import AccelerationConfig
from ..models.acceleration.recompute import recompute_blocks
from ..utils.errors import InputError
from .cuda_graph import CUDAGraphRunner


def accelerate_learner(learner: Learner, config: AccelerationConfig) -> None:
    """Modify `learner` in place, once it is on its device with all parts attached."""
    config.apply(learner)
    if config.recompute:
        if not recompute_blocks(learner.student.backbone):
            backbone_type = type(learner.student.backbone).__name__
            raise InputError(f"fast.recompute: {backbone_type} has no list of blocks to recompute.")
    elif config.cuda_graph and learner.steps_done.is_cuda:
        learner.gradient_runner = CUDAGraphRunner(learner, trust_custom_modules=config.cuda_graph is True)
