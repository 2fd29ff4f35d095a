"""The ENet backbone (Paszke et al. 2016)."""

from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers import (
    BATCH_NORM,
    NormConfig,
    build_conv_block,
    build_norm_activation,
    pad_to_even,
    pool_with_corners,
)

ASYMMETRIC = 0  # in place of a dilation, selects a 5x5 convolution factorised into 5x1 and 1x5
CONTEXT_DILATIONS = (1, 2, ASYMMETRIC, 4, 1, 8, ASYMMETRIC, 16)


class Bottleneck(nn.Module):
    """ENet's residual block: a projection to a quarter of the channels, a spatial block and an expansion.

    Args:
        channels: The output channels.
        norm_cfg: The config of the normalisation layers.
        activation: The activation's class.
        dropout: The spatial dropout probability of the residual branch.
        dilation: The dilation of the default spatial block, or `ASYMMETRIC`.
        projection: Replaces the default 1x1 projection.
        spatial_block: Replaces the default 3x3 convolution.
    """

    def __init__(
        self,
        channels: int,
        norm_cfg: NormConfig,
        activation: type[nn.Module],
        dropout: float = 0.1,
        dilation: int = 1,
        projection: nn.Module | None = None,
        spatial_block: nn.Module | None = None,
    ) -> None:
        super().__init__()
        mid_channels = channels // 4
        if dilation == ASYMMETRIC:
            spatial_block = nn.Sequential(
                nn.Conv2d(mid_channels, mid_channels, (5, 1), padding=(2, 0), bias=False),
                nn.Conv2d(mid_channels, mid_channels, (1, 5), padding=(0, 2), bias=False),
                *build_norm_activation(mid_channels, norm_cfg, activation),
            )
        if projection is None:
            projection = build_conv_block(channels, mid_channels, 1, norm_cfg, activation)
        if spatial_block is None:
            spatial_block = build_conv_block(
                mid_channels, mid_channels, 3, norm_cfg, activation, dilation=dilation
            )
        expansion = build_conv_block(mid_channels, channels, 1, norm_cfg, activation=None)
        self.branch = nn.Sequential(projection, spatial_block, expansion, nn.Dropout2d(dropout))
        self.activate = build_norm_activation(channels, None, activation)[0]

    def forward(self, features: Tensor, shortcut: Tensor | None = None) -> Tensor:
        return self.activate(self.branch(features) + (features if shortcut is None else shortcut))


class DownsamplingBlock(nn.Module):
    """A bottleneck of stride 2 with max pooling as its shortcut. It also returns the pooling corners."""

    def __init__(self, in_channels: int, out_channels: int, norm_cfg: NormConfig, dropout: float) -> None:
        super().__init__()
        projection = nn.Sequential(
            nn.Conv2d(in_channels, out_channels // 4, 2, stride=2, bias=False),
            *build_norm_activation(out_channels // 4, norm_cfg, nn.PReLU),
        )
        self.block = Bottleneck(out_channels, norm_cfg, nn.PReLU, dropout, projection=projection)
        self.channel_padding = out_channels - in_channels

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        pooled, corners = pool_with_corners(features)
        padded = pad_to_even(features)
        shortcut = F.pad(pooled, (0, 0, 0, 0, 0, self.channel_padding))
        return self.block(padded, shortcut), corners


@MODELS.register_module()
class ENet(BaseModule):
    """The encoder of ENet (Paszke et al. 2016), for an `ENetHead`.

    It returns the stem's output, the indices of its two pooling layers, and 128 channels at stride 8.

    Args:
        norm_cfg: The config of the normalisation layers.
        init_cfg: MMEngine's initialisation config.
    """

    def __init__(self, norm_cfg: NormConfig = BATCH_NORM, init_cfg: Any = None) -> None:
        super().__init__(init_cfg)
        self.stem = nn.Conv2d(3, 13, 3, stride=2, padding=1, bias=False)
        self.stem_norm = nn.Sequential(*build_norm_activation(16, norm_cfg, nn.PReLU))
        self.down1 = DownsamplingBlock(16, 64, norm_cfg, dropout=0.01)
        self.down2 = DownsamplingBlock(64, 128, norm_cfg, dropout=0.1)
        self.stage1 = nn.Sequential(*(Bottleneck(64, norm_cfg, nn.PReLU, dropout=0.01) for _ in range(4)))
        self.context = nn.Sequential(
            *(Bottleneck(128, norm_cfg, nn.PReLU, dilation=dilation) for dilation in 2 * CONTEXT_DILATIONS)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        stem = self.stem_norm(torch.cat([self.stem(image), F.max_pool2d(pad_to_even(image), 2)], 1))
        features, fine_corners = self.down1(stem)
        features, coarse_corners = self.down2(self.stage1(features))
        return stem, fine_corners, coarse_corners, self.context(features)
