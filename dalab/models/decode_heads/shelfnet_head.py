"""ShelfNet's decode head (Zhuang et al. 2019)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers import NormConfig, build_conv_block, build_norm_activation, crop_like
from .base import MultiStageHead


class SharedWeightBlock(nn.Module):
    """A residual block whose two convolutions share their weights."""

    def __init__(self, channels: int, norm_cfg: NormConfig) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.between = nn.Sequential(*build_norm_activation(channels, norm_cfg), nn.Dropout2d(0.1))
        self.after = nn.Sequential(*build_norm_activation(channels, norm_cfg, activation=None))

    def forward(self, features: Tensor) -> Tensor:
        residual = self.between(self.convolution(features))
        return (features + self.after(self.convolution(residual))).relu()


class ShelfDecoder(nn.Module):
    """A top-down pathway. It maps lateral features, the finest first, to features of the same shapes."""

    def __init__(self, level_channels: Sequence[int], norm_cfg: NormConfig) -> None:
        super().__init__()
        self.bottom = SharedWeightBlock(level_channels[-1], norm_cfg)
        self.narrow = nn.ModuleList(
            build_conv_block(coarse_channels, fine_channels, 3, norm_cfg)
            for fine_channels, coarse_channels in pairwise(level_channels)
        )
        self.gates = nn.ModuleList(nn.Conv2d(channels, channels, 1) for channels in level_channels[:-1])
        self.blend = nn.ModuleList(
            build_conv_block(channels, channels, 3, norm_cfg) for channels in level_channels[:-1]
        )

    def forward(self, laterals: Sequence[Tensor]) -> list[Tensor]:
        outputs = [self.bottom(laterals[-1])]
        for level in reversed(range(len(self.narrow))):
            features = self.narrow[level](outputs[0])
            features = features * self.gates[level](features.mean((2, 3), keepdim=True)).sigmoid()
            features = crop_like(F.interpolate(features, scale_factor=2.0), laterals[level])
            outputs.insert(0, self.blend[level](features + laterals[level]))
        return outputs


@MODELS.register_module()
class ShelfNetHead(MultiStageHead):
    """A decoder, a second encoder and a second decoder, connected at every level (Zhuang et al. 2019).

    Args:
        in_channels: The channels of each stage, the finest first.
        channels: The channels of the finest level. They double at each coarser level.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 64, **kwargs: Any) -> None:
        super().__init__(in_channels, channels, **kwargs)
        norm_cfg = self.norm_cfg
        level_channels = [channels * 2**level for level in range(len(in_channels))]
        self.project = nn.ModuleList(
            build_conv_block(stage_channels, out_channels, 1, norm_cfg)
            for stage_channels, out_channels in zip(in_channels, level_channels, strict=True)
        )
        self.first = ShelfDecoder(level_channels, norm_cfg)
        self.second = ShelfDecoder(level_channels, norm_cfg)
        self.start = SharedWeightBlock(channels, norm_cfg)
        self.blocks = nn.ModuleList(
            SharedWeightBlock(block_channels, norm_cfg) for block_channels in level_channels[:-1]
        )
        self.downs = nn.ModuleList(
            build_conv_block(fine_channels, coarse_channels, 3, norm_cfg, stride=2)
            for fine_channels, coarse_channels in pairwise(level_channels)
        )
        self.finish = build_conv_block(channels, channels, 3, norm_cfg)
        self.conv_seg = nn.Conv2d(channels, self.out_channels, 3, padding=1)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        stages = self._transform_inputs(inputs)
        projected = [projection(stage) for projection, stage in zip(self.project, stages, strict=True)]
        decoded = self.first(projected)
        features = self.start(decoded[0])
        laterals = []
        for skip, block, downsample in zip(decoded[:-1], self.blocks, self.downs, strict=True):
            laterals.append(block(features + skip))
            features = downsample(laterals[-1])
        return self.cls_seg(self.finish(self.second([*laterals, features])[0]))
