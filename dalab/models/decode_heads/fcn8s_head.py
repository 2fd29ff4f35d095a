"""The FCN-8s decode head (Long et al. 2015)."""

from collections.abc import Sequence
from typing import Any

from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers import build_conv_block
from .base import MultiStageHead


@MODELS.register_module()
class FCN8sHead(MultiStageHead):
    """Sums the logits of three stages (FCN-8s, Long et al. 2015). The two skip classifiers start at zero.

    Args:
        in_channels: The channels of each stage, the finest first.
        channels: The channels of the two convolutions that replace VGG's fully connected layers.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(
        self, in_channels: Sequence[int] = (256, 512, 512), channels: int = 4096, **kwargs: Any
    ) -> None:
        super().__init__(in_channels, channels, **kwargs)
        self.dense = nn.Sequential(
            build_conv_block(in_channels[-1], channels, 7, None),
            nn.Dropout(),
            build_conv_block(channels, channels, 1, None),
            nn.Dropout(),
        )
        self.skips = nn.ModuleList(
            nn.Conv2d(stage_channels, self.out_channels, 1) for stage_channels in in_channels[:-1]
        )
        for parameter in self.skips.parameters():
            nn.init.zeros_(parameter)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        *skip_stages, last_stage = self._transform_inputs(inputs)
        logits = self.cls_seg(self.dense(last_stage))
        for stage, classifier in reversed(list(zip(skip_stages, self.skips, strict=True))):
            logits = self.resize_like(logits, stage) + classifier(stage)
        return logits
