"""A backbone wrapper for heads that also take the input image."""

from collections.abc import Mapping
from typing import Any

from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class WithImage(BaseModule):
    """Returns the normalised image followed by the stages of any backbone, as `GatedShapeHead` requires.

    Args:
        encoder: The backbone's config.
    """

    def __init__(self, encoder: Mapping[str, Any]) -> None:
        super().__init__()
        self.encoder = MODELS.build(encoder)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return (image, *self.encoder(image))
