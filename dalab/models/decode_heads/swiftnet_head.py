"""SwiftNet's decode head (Orsic et al. 2019)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...ops.upsampled import divide_and_round
from ..layers import build_norm_activation
from .base import MultiStageHead, set_default_options


@MODELS.register_module()
class SwiftNetHead(MultiStageHead):
    """Spatial pyramid pooling on the last stage, then a ladder-style decoder (Orsic et al. 2019).

    Args:
        grid_rows: The row count of each pooling grid. The column count follows from the aspect ratio.
        channels: The channels of the decoder.
        **kwargs: Options of `BaseDecodeHead`. `in_channels` lists the stages' channels, the finest first.
    """

    @set_default_options(init_cfg={"type": "Normal", "std": 0.01, "override": {"name": "conv_seg"}})
    def __init__(self, grid_rows: Sequence[int] = (8, 4, 2), channels: int = 128, **kwargs: Any) -> None:
        super().__init__(channels=channels, **kwargs)
        *skip_channels, last_channels = self.in_channels
        level_channels = channels // len(grid_rows)
        self.grid_rows = grid_rows
        self.narrow = self._build_preactivation_block(last_channels, channels)
        self.levels = nn.ModuleList(
            self._build_preactivation_block(channels, level_channels) for _ in grid_rows
        )
        self.join = self._build_preactivation_block(channels + level_channels * len(grid_rows), channels)
        self.skips = nn.ModuleList(
            self._build_preactivation_block(stage_channels, channels) for stage_channels in skip_channels
        )
        self.blends = nn.ModuleList(
            self._build_preactivation_block(channels, channels, 3) for _ in skip_channels
        )
        self.finish = nn.Sequential(*build_norm_activation(channels, self.norm_cfg))

    def _build_preactivation_block(
        self, in_channels: int, out_channels: int, kernel_size: int = 1
    ) -> nn.Sequential:
        conv = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False)
        return nn.Sequential(*build_norm_activation(in_channels, self.norm_cfg), conv)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        *skip_stages, last_stage = self._transform_inputs(inputs)
        height, width = last_stage.shape[2:]
        features = self.narrow(last_stage)
        grids = [
            F.adaptive_avg_pool2d(features, (row_count, divide_and_round(row_count * width, height)))
            for row_count in self.grid_rows
        ]
        pyramid = [
            self.resize_like(level(grid), features) for level, grid in zip(self.levels, grids, strict=True)
        ]
        features = self.join(torch.cat([features, *pyramid], 1))
        for stage, skip, blend in reversed(list(zip(skip_stages, self.skips, self.blends, strict=True))):
            features = blend(self.resize_like(features, stage) + skip(stage))
        return self.cls_seg(self.finish(features))
