"""The ESPNet backbone (Mehta et al. 2018)."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers import BATCH_NORM, NormConfig, build_conv_block, build_norm_activation

OUTPUT_CHANNELS = (19, 131, 256)
BLOCK_CHANNELS = (64, 128)
DILATIONS = (1, 2, 4, 8, 16)


class ESPBlock(nn.Module):
    """An efficient spatial pyramid: parallel dilated convolutions of a channel-reduced input.

    Their cumulative sum (hierarchical feature fusion) removes gridding artefacts.
    """

    def __init__(
        self, in_channels: int, out_channels: int, norm_cfg: NormConfig, downsample: bool = False
    ) -> None:
        super().__init__()
        mid_channels = out_channels // len(DILATIONS)
        self.has_residual = in_channels == out_channels and not downsample
        if downsample:
            self.reduce = nn.Conv2d(in_channels, mid_channels, 3, stride=2, padding=1, bias=False)
        else:
            self.reduce = nn.Conv2d(in_channels, mid_channels, 1, bias=False)
        undilated_channels = out_channels - (len(DILATIONS) - 1) * mid_channels
        self.branches = nn.ModuleList()
        for dilation in DILATIONS:
            branch_channels = mid_channels if dilation > 1 else undilated_channels
            self.branches.append(
                nn.Conv2d(mid_channels, branch_channels, 3, padding=dilation, dilation=dilation, bias=False)
            )
        self.finish = nn.Sequential(*build_norm_activation(out_channels, norm_cfg, nn.PReLU))

    def forward(self, features: Tensor) -> Tensor:
        reduced = self.reduce(features)
        undilated_output, *dilated_outputs = (branch(reduced) for branch in self.branches)
        output = torch.cat([undilated_output, *accumulate(dilated_outputs)], 1)
        return self.finish(output + features if self.has_residual else output)


@MODELS.register_module()
class ESPNet(BaseModule):
    """The encoder of ESPNet (Mehta et al. 2018). It returns 19, 131 and 256 channels at strides 2, 4 and 8.

    Args:
        depths: The ESP block counts at strides 4 and 8.
        norm_cfg: The config of the normalisation layers.
        init_cfg: MMEngine's initialisation config.
    """

    def __init__(
        self, depths: Sequence[int] = (2, 8), norm_cfg: NormConfig = BATCH_NORM, init_cfg: Any = None
    ) -> None:
        super().__init__(init_cfg)
        self.stem = build_conv_block(3, 16, 3, norm_cfg, nn.PReLU, stride=2)
        self.downs = nn.ModuleList(
            ESPBlock(in_channels, out_channels, norm_cfg, downsample=True)
            for in_channels, out_channels in zip(OUTPUT_CHANNELS[:2], BLOCK_CHANNELS, strict=True)
        )
        self.levels = nn.ModuleList(
            nn.Sequential(*(ESPBlock(channels, channels, norm_cfg) for _ in range(block_count)))
            for channels, block_count in zip(BLOCK_CHANNELS, depths, strict=True)
        )
        self.joins = nn.ModuleList(
            nn.Sequential(*build_norm_activation(channels, norm_cfg, nn.PReLU))
            for channels in OUTPUT_CHANNELS
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        half_image = F.avg_pool2d(image, 3, stride=2, padding=1)
        fine_stage = self.joins[0](torch.cat([self.stem(image), half_image], 1))
        features = self.downs[0](fine_stage)
        level_output = self.levels[0](features)
        quarter_image = F.avg_pool2d(half_image, 3, stride=2, padding=1)
        middle_stage = self.joins[1](torch.cat([level_output, features, quarter_image], 1))
        features = self.downs[1](middle_stage)
        coarse_stage = self.joins[2](torch.cat([features, self.levels[1](features)], 1))
        return fine_stage, middle_stage, coarse_stage
