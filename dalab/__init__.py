"""dalab: MMSegmentation plugins for training road-scene segmentors when labels are scarce.

Importing the package registers every module with MMSegmentation.
"""

from . import startup  # noqa: I001 (must run before torch and MMSegmentation load)
from . import datasets, engine, evaluation, learning, models, video
from .apis import (
    check,
    fit,
    load,
    select,
    to_cvat,
    compare,
    consistency,
    demo,
    depth,
    distill,
    evaluate,
    export,
    profile,
    predict,
    propagate,
    pseudo_label,
    score,
    test,
    train,
)
from .utils.errors import InputError

__all__ = [
    "InputError",
    "check",
    "compare",
    "consistency",
    "datasets",
    "demo",
    "depth",
    "distill",
    "engine",
    "evaluate",
    "evaluation",
    "export",
    "fit",
    "learning",
    "load",
    "models",
    "predict",
    "profile",
    "propagate",
    "pseudo_label",
    "score",
    "select",
    "startup",
    "test",
    "to_cvat",
    "train",
    "video",
]
