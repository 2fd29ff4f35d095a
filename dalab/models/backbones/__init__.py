"""Backbones, registered in MMSegmentation's `MODELS`."""

from .dilated_vgg import DilatedVGG16
from .enet import ENet
from .espnet import ESPNet
from .foundation import FoundationEncoder
from .hrda_encoder import HRDAEncoder
from .mit import MiT
from .rgbd import (
    AttentionFusion,
    DepthAwareConv,
    DepthGuided,
    EarlyFusion,
    RGBDPreProcessor,
    SAGateFusion,
    SConv,
    SqueezeFusion,
    SumFusion,
    TwoStream,
)
from .vgg import VGG16
from .with_image import WithImage

__all__ = [
    "VGG16",
    "AttentionFusion",
    "DepthAwareConv",
    "DepthGuided",
    "DilatedVGG16",
    "ENet",
    "ESPNet",
    "EarlyFusion",
    "FoundationEncoder",
    "HRDAEncoder",
    "MiT",
    "RGBDPreProcessor",
    "SAGateFusion",
    "SConv",
    "SqueezeFusion",
    "SumFusion",
    "TwoStream",
    "WithImage",
]
