"""One function for each job; the commands call these."""

from .check import check
from .compare import compare
from .consistency import consistency
from .cvat import to_cvat
from .demo import demo
from .depth import depth
from .distill import distill
from .evaluate import evaluate
from .export import export
from .fit import fit
from .load import load
from .predict import predict
from .profile import profile
from .propagate import propagate
from .pseudo_label import pseudo_label
from .score import score
from .select import select
from .test import test
from .train import train

__all__ = [
    "check",
    "compare",
    "consistency",
    "demo",
    "depth",
    "distill",
    "evaluate",
    "export",
    "fit",
    "load",
    "predict",
    "profile",
    "propagate",
    "pseudo_label",
    "score",
    "select",
    "test",
    "to_cvat",
    "train",
]
