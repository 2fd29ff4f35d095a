"""Early fusion: depth as additional input channels."""

from collections.abc import Mapping
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from ....utils.errors import InputError
from ...layers import ModuleReference
from .base import RGBDBackbone, check_replaceable_convolution


class EarlyFusionConv2d(nn.Conv2d):
    """An RGB convolution that also takes depth channels, with the kernels of another module."""

    depth_conv: ModuleReference[nn.Conv2d]

    @classmethod
    def convert_module(cls, conv: Any, depth_conv: nn.Conv2d) -> None:
        """Convert `conv` to this class in place, which preserves its state-dict keys."""
        conv.__class__ = cls
        conv.depth_conv = ModuleReference(depth_conv)

    def forward(self, inputs: Tensor) -> Tensor:
        weight = torch.cat([self.weight, self.depth_conv.module.weight], 1)
        return self._conv_forward(inputs, weight, self.bias)


@MODELS.register_module()
class EarlyFusion(RGBDBackbone):
    """Adds depth kernels to the encoder's first convolution. They start at zero, preserving its function.

    The kernels are stored outside the encoder, so its pretrained weights load unchanged.

    Args:
        encoder: The config of an RGB backbone.
        **options: `hha`, `depth_dropout` and `pretrained`, as in `RGBDBackbone`.
    """

    def __init__(self, encoder: Mapping[str, Any], **options: Any) -> None:
        super().__init__(encoder, **options)
        self.depth_kernels = nn.ModuleList()
        for name, conv in self.encoder.named_modules():
            if isinstance(conv, nn.Conv2d) and conv.in_channels == 3:
                check_replaceable_convolution(conv, name)
                kernel_size: Any = conv.kernel_size
                depth_conv = nn.Conv2d(self.depth_channels, conv.out_channels, kernel_size, bias=False)
                nn.init.zeros_(depth_conv.weight)
                self.depth_kernels.append(depth_conv)
                EarlyFusionConv2d.convert_module(conv, depth_conv)
        if not self.depth_kernels:
            raise InputError(
                f"`encoder` {type(self.encoder).__name__} has no convolution with 3 input channels."
            )

    def encode(self, image: Tensor, depth: Tensor) -> Any:
        return self.encoder(torch.cat([image, depth], 1))
