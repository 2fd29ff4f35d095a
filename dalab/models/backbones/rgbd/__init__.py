"""RGB-D backbones. Each wraps an RGB backbone."""

from .base import RGBDBackbone, RGBDPreProcessor
from .early_fusion import EarlyFusion
from .fusion import AttentionFusion, SAGateFusion, SqueezeFusion, SumFusion
from .operators import DepthAwareConv, DepthGuided, SConv
from .two_stream import TwoStream

__all__ = [
    "AttentionFusion",
    "DepthAwareConv",
    "DepthGuided",
    "EarlyFusion",
    "RGBDBackbone",
    "RGBDPreProcessor",
    "SAGateFusion",
    "SConv",
    "SqueezeFusion",
    "SumFusion",
    "TwoStream",
]
