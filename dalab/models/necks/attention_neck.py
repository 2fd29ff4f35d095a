"""SEANet's attention module (Xu et al. 2019)."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...ops.upsampled import resize_features


@MODELS.register_module()
class AttentionNeck(BaseModule):
    """Multiplies the last stage by 1 + A, where A is a smooth attention map (SEANet, Xu et al. 2019).

    It returns the stages followed by A, which is (B, 1, h, w) and ranges from 0 to 1.

    Args:
        in_channels: The channels of the last stage.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.score = nn.Conv2d(in_channels, 1, 1, bias=False)

    def forward(self, stages: Sequence[Tensor]) -> tuple[Tensor, ...]:
        *earlier_stages, last_stage = stages
        size = last_stage.shape[2:]
        # Pooling and resizing commute with the convolution, so they run on its single output channel.
        pooled = F.avg_pool2d(self.score(last_stage), [min(3, length) for length in size], stride=2)
        attention = resize_features(pooled, size, align_corners=False).sigmoid()
        return (*earlier_stages, (1 + attention) * last_stage, attention)
