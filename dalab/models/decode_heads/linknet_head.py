"""LinkNet's decode head (Chaurasia et al. 2017)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers import build_conv_block, build_upsampling_block, crop_like
from .base import MultiStageHead


@MODELS.register_module()
class LinkNetHead(MultiStageHead):
    """Bottleneck blocks that double the resolution, with additive skips (Chaurasia et al. 2017).

    Args:
        in_channels: The channels of each stage, the finest first.
        channels: The channels in front of the classifier.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 32, **kwargs: Any) -> None:
        super().__init__(in_channels, channels, **kwargs)
        first_channels = in_channels[0]
        self.blocks = nn.ModuleList(
            self._build_bottleneck(coarse_channels, fine_channels, upsample=True)
            for fine_channels, coarse_channels in pairwise(in_channels)
        )
        self.finish = nn.Sequential(
            self._build_bottleneck(first_channels, first_channels, upsample=False),
            build_upsampling_block(first_channels, channels, self.norm_cfg),
            build_conv_block(channels, channels, 3, self.norm_cfg),
        )
        self.conv_seg = nn.ConvTranspose2d(channels, self.out_channels, 2, stride=2)

    def _build_bottleneck(self, in_channels: int, out_channels: int, upsample: bool) -> nn.Sequential:
        mid_channels = in_channels // 4
        if upsample:
            spatial_block = build_upsampling_block(mid_channels, mid_channels, self.norm_cfg)
        else:
            spatial_block = build_conv_block(mid_channels, mid_channels, 3, self.norm_cfg)
        return nn.Sequential(
            build_conv_block(in_channels, mid_channels, 1, self.norm_cfg),
            spatial_block,
            build_conv_block(mid_channels, out_channels, 1, self.norm_cfg),
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        *skip_stages, features = self._transform_inputs(inputs)
        for stage, block in reversed(list(zip(skip_stages, self.blocks, strict=True))):
            features = crop_like(block(features), stage) + stage
        return self.cls_seg(self.finish(features))
