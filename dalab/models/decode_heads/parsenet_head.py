"""ParseNet's decode head (Liu et al. 2015)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from .base import MultiStageHead


@MODELS.register_module()
class ParseNetHead(MultiStageHead):
    """Classifies the last stage and its global mean, each L2-normalised and rescaled (Liu et al. 2015).

    Args:
        in_channels: The channels of the last stage.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(self, in_channels: int, **kwargs: Any) -> None:
        super().__init__([in_channels], 2 * in_channels, **kwargs)
        self.scales = nn.Parameter(torch.full([2 * in_channels], 10.0))

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        (local_features,) = self._transform_inputs(inputs)
        global_features = F.normalize(local_features.mean((2, 3), keepdim=True)).expand_as(local_features)
        features = torch.cat([F.normalize(local_features), global_features], 1)
        return self.cls_seg(features * self.scales[:, None, None])
