"""HRDA's backbone wrapper (Hoyer et al. 2022)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor

from ...ops.upsampled import resize_features


class ContextStages(list[Tensor]):
    """The stages of the half-resolution image, with what `HRDAHead` needs to encode detail crops.

    Attributes:
        image: The normalised (B, 3, H, W) image at full resolution.
        encoder: The backbone that produced the stages.
    """

    image: Tensor
    encoder: Callable[[Tensor], Sequence[Tensor]]


@MODELS.register_module()
class HRDAEncoder(BaseModule):
    """Runs any backbone on the half-resolution image, for an `HRDAHead`.

    Args:
        encoder: The backbone's config.
    """

    def __init__(self, encoder: Mapping[str, Any]) -> None:
        super().__init__()
        self.encoder = MODELS.build(encoder)

    def forward(self, image: Tensor) -> ContextStages:
        context_size = [-(-length // 2) for length in image.shape[2:]]
        stages = ContextStages(self.encoder(resize_features(image, context_size, align_corners=False)))
        stages.image = image
        stages.encoder = self.encoder
        return stages
