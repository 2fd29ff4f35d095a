"""Backbones, heads and losses for stock configs, and the adapter through which dalab drives any segmentor."""

from . import networks
from .adapter import Adapter
from .backbones import foundation, rgbd
from .backbones.mit import MiT
from .building import build_segmentor
from .decode_heads import token_heads
from .decode_heads.depth_gated import DepthGatedHead
from .decode_heads.edge_stream import EdgeStreamHead
from .decode_heads.heads import DAFormerHead, DeepLabV2Head, DetailHead
from .hrda import HRDAEncoder, HRDAHead
from .losses import BoundaryAwareLoss, BoundaryRelaxationLoss
from .necks.temporal import MemoryAttentionNeck, RecurrentNeck
from .networks import SwiftNetHead
from .seanet import AttentionNeck, DilatedVGG16

__all__ = [
    "Adapter",
    "AttentionNeck",
    "BoundaryAwareLoss",
    "BoundaryRelaxationLoss",
    "DAFormerHead",
    "DeepLabV2Head",
    "DepthGatedHead",
    "DetailHead",
    "DilatedVGG16",
    "EdgeStreamHead",
    "HRDAEncoder",
    "HRDAHead",
    "MemoryAttentionNeck",
    "MiT",
    "RecurrentNeck",
    "SwiftNetHead",
    "build_segmentor",
    "foundation",
    "networks",
    "rgbd",
    "token_heads",
]
