"""Decode heads and auxiliary heads, registered in MMSegmentation's `MODELS`."""

from .daformer_head import DAFormerHead
from .deeplabv2_head import DeepLabV2Head
from .depth_gated_head import DepthGatedHead
from .detail_head import DetailHead
from .detail_pyramid_head import DetailPyramidHead
from .edge_stream_head import EdgeStreamHead
from .enet_head import ENetHead
from .espnet_head import ESPNetHead
from .fcn8s_head import FCN8sHead
from .gated_shape_head import GatedShapeHead
from .hrda_head import HRDAHead
from .linknet_head import LinkNetHead
from .liteseg_head import LiteSegHead
from .parsenet_head import ParseNetHead
from .sanet_head import SANetHead
from .segnet_head import SegNetHead
from .sfnet_head import SFNetHead
from .shelfnet_head import ShelfNetHead
from .swiftnet_head import SwiftNetHead
from .token_dpt_head import TokenDPTHead
from .token_upsampling_head import TokenUpsamplingHead

__all__ = [
    "DAFormerHead",
    "DeepLabV2Head",
    "DepthGatedHead",
    "DetailHead",
    "DetailPyramidHead",
    "ENetHead",
    "ESPNetHead",
    "EdgeStreamHead",
    "FCN8sHead",
    "GatedShapeHead",
    "HRDAHead",
    "LinkNetHead",
    "LiteSegHead",
    "ParseNetHead",
    "SANetHead",
    "SFNetHead",
    "SegNetHead",
    "ShelfNetHead",
    "SwiftNetHead",
    "TokenDPTHead",
    "TokenUpsamplingHead",
]
