"""The learner and the parts from which configs assemble a method."""

from .adversarial import Adversarial
from .augmentations import (
    ColourJitter,
    GaussianBlur,
    GaussianNoise,
    Greyscale,
    PatchMask,
    RandomErasing,
    ToneJitter,
)
from .batch import Batch
from .class_weights import BalancedWeights, SmallClassWeights
from .depth import DepthAgreementLabeler, DepthLoss, DepthSmoothness, NearnessLoss
from .distillation import Distillation
from .labelers import ArgmaxLabeler, AttentionLabeler, MirrorLabeler
from .learner import Learner
from .mixing import ClassMix, CutMix, DepthMix, HalfFrom, Join
from .multi_view import MultiViewLabeler
from .objectives import Consistency, Objective, SoftConsistency, Supervised, TwoViewConsistency, Unsupervised
from .part import Part
from .reference_transfer import ColourTransfer, FourierTransfer, HistogramTransfer
from .regularizers import EdgeConsistency, Entropy, FeatureDistance, Overlap
from .step import Step
from .style_transfer import Restyle, StyleTransfer
from .teacher import Teacher
from .temporal import ReplaceFrames, TemporalConsistency
from .trained_teacher import TrainedTeacher
from .view_synthesis import ViewSynthesis
from .views import View
from .weighting import Certainty, ConfidentPixels, ConfidentShare

__all__ = [
    "Adversarial",
    "ArgmaxLabeler",
    "AttentionLabeler",
    "BalancedWeights",
    "Batch",
    "Certainty",
    "ClassMix",
    "ColourJitter",
    "ColourTransfer",
    "ConfidentPixels",
    "ConfidentShare",
    "Consistency",
    "CutMix",
    "DepthAgreementLabeler",
    "DepthLoss",
    "DepthMix",
    "DepthSmoothness",
    "Distillation",
    "EdgeConsistency",
    "Entropy",
    "FeatureDistance",
    "FourierTransfer",
    "GaussianBlur",
    "GaussianNoise",
    "Greyscale",
    "HalfFrom",
    "HistogramTransfer",
    "Join",
    "Learner",
    "MirrorLabeler",
    "MultiViewLabeler",
    "NearnessLoss",
    "Objective",
    "Overlap",
    "Part",
    "PatchMask",
    "RandomErasing",
    "ReplaceFrames",
    "Restyle",
    "SmallClassWeights",
    "SoftConsistency",
    "Step",
    "StyleTransfer",
    "Supervised",
    "Teacher",
    "TemporalConsistency",
    "ToneJitter",
    "TrainedTeacher",
    "TwoViewConsistency",
    "Unsupervised",
    "View",
    "ViewSynthesis",
]
