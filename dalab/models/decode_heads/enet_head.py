"""ENet's decode head (Paszke et al. 2016)."""

from collections.abc import Sequence
from typing import Any

from mmseg.registry import MODELS
from torch import Tensor, nn

from ..backbones.enet import Bottleneck
from ..layers import NormConfig, build_conv_block, build_upsampling_block, crop_like, unpool_to_corners
from .base import MultiStageHead


class UpsamplingStage(nn.Module):
    """A bottleneck that doubles the resolution, with max unpooling as its shortcut, then regular ones."""

    def __init__(self, in_channels: int, out_channels: int, block_count: int, norm_cfg: NormConfig) -> None:
        super().__init__()
        mid_channels = out_channels // 4
        self.shortcut = build_conv_block(in_channels, out_channels, 1, norm_cfg, activation=None)
        self.block = Bottleneck(
            out_channels,
            norm_cfg,
            nn.ReLU,
            projection=build_conv_block(in_channels, mid_channels, 1, norm_cfg),
            spatial_block=build_upsampling_block(mid_channels, mid_channels, norm_cfg),
        )
        self.plain = nn.Sequential(*(Bottleneck(out_channels, norm_cfg, nn.ReLU) for _ in range(block_count)))

    def forward(self, features: Tensor, corners: Tensor, size_reference: Tensor) -> Tensor:
        shortcut = unpool_to_corners(self.shortcut(features), corners)
        return self.plain(crop_like(self.block(features, shortcut), size_reference))


@MODELS.register_module()
class ENetHead(MultiStageHead):
    """The decoder of ENet (Paszke et al. 2016), for an `ENet` backbone.

    Args:
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__([16, 16, 64, 128], 16, **kwargs)
        self.up1 = UpsamplingStage(128, 64, 2, self.norm_cfg)
        self.up2 = UpsamplingStage(64, 16, 1, self.norm_cfg)
        self.conv_seg = nn.ConvTranspose2d(16, self.out_channels, 2, stride=2)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        stem, fine_corners, coarse_corners, features = self._transform_inputs(inputs)
        features = self.up1(features, coarse_corners, fine_corners)
        return self.cls_seg(self.up2(features, fine_corners, stem))
