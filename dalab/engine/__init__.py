"""The runner, loop, hooks, optimizer wrapper, checkpoints and CUDA graph that train a learner."""

from .hooks import PicturesHook, ProgressHook, SaveHook
from .loop import StepLoop
from .optimizer import FusedOptimConstructor, LearnerOptimWrapper
from .runner import LearnerRunner

__all__ = [
    "FusedOptimConstructor",
    "LearnerOptimWrapper",
    "LearnerRunner",
    "PicturesHook",
    "ProgressHook",
    "SaveHook",
    "StepLoop",
]
