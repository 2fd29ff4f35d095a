"""SFNet's decode head (Li et al. 2020)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...ops.upsampled import resize_features
from ...ops.warping import warp_maps
from ..layers import build_conv_block
from .base import MultiStageHead


class FlowAlignment(nn.Module):
    """Upsamples coarse features along a learned flow. A zero flow gives bilinear upsampling."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fine = nn.Conv2d(channels, channels // 2, 1, bias=False)
        self.coarse = nn.Conv2d(channels, channels // 2, 1, bias=False)
        self.flow = nn.Conv2d(channels, 2, 3, padding=1, bias=False)
        nn.init.zeros_(self.flow.weight)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        size = fine.shape[2:]
        upsampled = resize_features(self.coarse(coarse), size, align_corners=False)
        flow = self.flow(torch.cat([upsampled, self.fine(fine)], 1)).float()
        return warp_maps(coarse, flow / 2, size)  # the flow is in half pixels, as in the authors' code


@MODELS.register_module()
class SFNetHead(MultiStageHead):
    """Pyramid pooling, then a feature pyramid that upsamples by flow alignment (Li et al. 2020).

    Args:
        in_channels: The channels of each stage, the finest first.
        channels: The channels of the feature pyramid.
        grids: The side of each pooling grid.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 128,
        grids: Sequence[int] = (1, 2, 3, 6),
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, channels, **kwargs)
        *lateral_channels, last_channels = in_channels
        norm_cfg = self.norm_cfg
        self.grids = grids
        self.pools = nn.ModuleList(
            build_conv_block(last_channels, channels, 1, norm_cfg if grid_size > 1 else None)
            for grid_size in grids
        )
        self.context = build_conv_block(last_channels + len(grids) * channels, channels, 1, norm_cfg)
        self.laterals = nn.ModuleList(
            build_conv_block(stage_channels, channels, 1, norm_cfg) for stage_channels in lateral_channels
        )
        self.aligns = nn.ModuleList(FlowAlignment(channels) for _ in lateral_channels)
        self.outputs = nn.ModuleList(
            build_conv_block(channels, channels, 3, norm_cfg) for _ in lateral_channels
        )
        self.fuse = build_conv_block(len(in_channels) * channels, channels, 3, norm_cfg)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        *lateral_stages, last_stage = self._transform_inputs(inputs)
        pyramid = [last_stage]
        for projection, grid_size in zip(self.pools, self.grids, strict=True):
            pooled = projection(F.adaptive_avg_pool2d(last_stage, grid_size))
            pyramid.append(self.resize_like(pooled, last_stage))
        features = self.context(torch.cat(pyramid, 1))
        level_outputs = [features]
        for level in reversed(range(len(lateral_stages))):
            lateral = self.laterals[level](lateral_stages[level])
            features = lateral + self.aligns[level](features, lateral)
            level_outputs.append(self.outputs[level](features))
        features = torch.cat([self.resize_like(output, features) for output in level_outputs], 1)
        return self.cls_seg(self.fuse(features))
