"""Faster subclasses of torch's and MMSegmentation's modules, which compute the same functions.

Each replaces the class of an existing module, so parameters and state-dict keys do not change.
"""

from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models.decode_heads import SegformerHead
from torch import Tensor, nn

from ...ops.convolution import apply_dilated_depthwise_conv
from ...ops.precision import is_autocast_enabled
from ...ops.upsampled import resize_features
from ..layers import is_plain_convolution


class DilatedDepthwiseConv2d(nn.Conv2d):
    """A dilated 3x3 depthwise convolution that runs on the undilated channels-last kernel."""

    def forward(self, features: Tensor) -> Tensor:
        return apply_dilated_depthwise_conv(features, self.weight, self.bias, self.dilation[0])

    @staticmethod
    def can_replace(module: Any) -> bool:
        return (
            is_plain_convolution(module)
            and module.groups == module.in_channels == module.out_channels
            and module.kernel_size == (3, 3)
            and module.stride == (1, 1)
            and module.padding_mode == "zeros"
            and module.padding == module.dilation
            and module.dilation[0] == module.dilation[1] > 1
        )


class FuseFirstSegformerHead(SegformerHead):
    """Applies the 1x1 fusion convolution to each stage before resizing it, since the two commute."""

    def forward(self, inputs: list[Tensor]) -> Tensor:
        stages = self._transform_inputs(inputs)
        fusion = self.fusion_conv
        stage_weights = fusion.conv.weight.split(self.channels, 1)
        fused, *coarser_terms = (
            F.conv2d(projection(stage), weight)
            for projection, stage, weight in zip(self.convs, stages, stage_weights, strict=True)
        )
        for term in coarser_terms:
            fused = fused + resize_features(term, fused.shape[2:], self.align_corners)
        return self.cls_seg(fusion.activate(fusion.norm(fused)))

    @staticmethod
    def can_replace(module: Any) -> bool:
        return (
            type(module) is SegformerHead
            and module.interpolate_mode == "bilinear"
            and module.fusion_conv.with_norm
        )


class PrecastLinear(nn.Linear):
    """A linear layer that uses a stored low-precision copy of its weight under autocast."""

    precast_weight: Tensor

    def forward(self, features: Tensor) -> Tensor:
        weight = self.precast_weight if is_autocast_enabled(features.device) else self.weight
        return F.linear(features, weight, self.bias)


class PrecastConv2d(nn.Conv2d):
    """A convolution that uses a stored low-precision copy of its weight under autocast."""

    precast_weight: Tensor

    def forward(self, features: Tensor) -> Tensor:
        weight = self.precast_weight if is_autocast_enabled(features.device) else self.weight
        return self._conv_forward(features, weight, self.bias)


_PRECAST_CLASSES = {nn.Linear: PrecastLinear, nn.Conv2d: PrecastConv2d}


def use_channels_last(model: nn.Module) -> None:
    """Convert `model` in place to the channels-last memory format, and rewrite layers to exploit it."""
    for parameter in model.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    for module in model.modules():
        for replacement in (DilatedDepthwiseConv2d, FuseFirstSegformerHead):
            if replacement.can_replace(module):
                module.__class__ = replacement


def cast_weights_once(model: nn.Module, dtype: torch.dtype) -> None:
    """Store `dtype` copies of the weights, which autocast would otherwise convert for every frame.

    The copies do not follow later changes, so `model` must be on its final device and only predict.
    """
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and type(layer) in _PRECAST_CLASSES:
            layer.precast_weight = layer.weight.detach().to(dtype)
            layer.__class__ = _PRECAST_CLASSES[type(layer)]
