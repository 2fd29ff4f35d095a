"""The squeeze-and-attention head of SANet (Zhong et al. 2020), unrelated to MMSegmentation's SAN."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers import build_conv_block, pad_to_even
from .base import MultiStageHead


@MODELS.register_module()
class SANetHead(MultiStageHead):
    """Squeeze-and-attention (SANet, Zhong et al. 2020), which merges A * R + A of every stage.

    R is two convolutions of the stage, and A is two convolutions at half its resolution.

    Args:
        in_channels: The channels of each stage, the finest first.
        channels: The channels of R and A.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 128, **kwargs: Any) -> None:
        super().__init__(in_channels, channels, **kwargs)
        self.residuals = nn.ModuleList(self._build_branch(stage_channels) for stage_channels in in_channels)
        self.attentions = nn.ModuleList(self._build_branch(stage_channels) for stage_channels in in_channels)
        self.merge = build_conv_block(len(in_channels) * channels, channels, 1, self.norm_cfg)

    def _build_branch(self, in_channels: int) -> nn.Sequential:
        return nn.Sequential(
            build_conv_block(in_channels, self.channels, 3, self.norm_cfg),
            build_conv_block(self.channels, self.channels, 3, self.norm_cfg),
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        stages = self._transform_inputs(inputs)
        outputs = []
        for stage, main_branch, attention_branch in zip(stages, self.residuals, self.attentions, strict=True):
            attention = self.resize_like(attention_branch(F.avg_pool2d(pad_to_even(stage), 2)), stage)
            outputs.append(self.resize_like(attention * (main_branch(stage) + 1), stages[0]))
        return self.cls_seg(self.merge(torch.cat(outputs, 1)))
