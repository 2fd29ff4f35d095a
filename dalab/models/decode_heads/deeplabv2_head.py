"""DeepLabV2's decode head (Chen et al. 2018)."""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn

from .base import set_default_options


@MODELS.register_module()
class DeepLabV2Head(BaseDecodeHead):
    """DeepLabV2's ASPP: the sum of dilated 3x3 classifiers (Chen et al. 2018).

    Args:
        in_channels: The channels of the input stage.
        dilations: One for each classifier. All are used, unlike in a widely copied implementation whose
            early return leaves only (6, 12).
        **kwargs: Options of `BaseDecodeHead`.
    """

    @set_default_options(init_cfg={"type": "Normal", "std": 0.01, "layer": "Conv2d"})
    def __init__(self, in_channels: int, dilations: Sequence[int] = (6, 12, 18, 24), **kwargs: Any) -> None:
        super().__init__(in_channels, in_channels, dropout_ratio=0, **kwargs)
        del self.conv_seg
        self.classifiers = nn.ModuleList(
            nn.Conv2d(in_channels, self.out_channels, 3, padding=dilation, dilation=dilation)
            for dilation in dilations
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        features = self._transform_inputs(inputs)
        return torch.stack([classifier(features) for classifier in self.classifiers]).sum(0)
