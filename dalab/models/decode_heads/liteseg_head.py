"""LiteSeg's decode head (Emara et al. 2019)."""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers import ImagePooling, build_conv_block
from .base import MultiStageHead


@MODELS.register_module()
class LiteSegHead(MultiStageHead):
    """A deeper, depthwise-separable ASPP with a short and a long skip connection (Emara et al. 2019).

    Args:
        in_channels: The channels of the skip stage and of the last stage.
        channels: The channels of each ASPP branch and of the decoder.
        dilations: The dilations of the ASPP.
        widened: The channels of MobileNetV2's last convolution, which timm omits from its stages and
            this head therefore contains.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 96,
        dilations: Sequence[int] = (3, 6, 9),
        widened: int = 1280,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, channels, **kwargs)
        self.widen = build_conv_block(in_channels[1], widened, 1, self.norm_cfg)
        dilated_branches = [self._build_separable_pair(widened, dilation) for dilation in dilations]
        pointwise_branch = build_conv_block(widened, channels, 1, self.norm_cfg)
        self.branches = nn.ModuleList([pointwise_branch, ImagePooling(widened, channels), *dilated_branches])
        self.narrow = build_conv_block(widened + len(self.branches) * channels, channels, 1, self.norm_cfg)
        self.finish = self._build_separable_pair(in_channels[0] + channels)

    def _build_separable_pair(self, in_channels: int, dilation: int = 1) -> nn.Sequential:
        """Build two depthwise-separable convolutions, of which the first has `dilation`."""
        return nn.Sequential(
            nn.Conv2d(
                in_channels,
                in_channels,
                3,
                padding=dilation,
                dilation=dilation,
                groups=in_channels,
                bias=False,
            ),
            build_conv_block(in_channels, self.channels, 1, self.norm_cfg),
            nn.Conv2d(self.channels, self.channels, 3, padding=1, groups=self.channels, bias=False),
            build_conv_block(self.channels, self.channels, 1, self.norm_cfg),
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        skip_stage, last_stage = self._transform_inputs(inputs)
        features = self.widen(last_stage)
        branch_outputs = [branch(features) for branch in self.branches]
        features = self.resize_like(self.narrow(torch.cat([features, *branch_outputs], 1)), skip_stage)
        return self.cls_seg(self.finish(torch.cat([features, skip_stage], 1)))
