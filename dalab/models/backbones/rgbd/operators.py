"""Depth-guided convolutions. They use the encoder's own kernels, so pretrained weights load unchanged."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ....ops.depth import resize_depth
from ....ops.precision import autocast
from ....utils.errors import InputError
from ...layers import BATCH_NORM, ModuleReference
from .base import RGBDBackbone, check_replaceable_convolution

TAP_COUNT = 9  # of a 3x3 kernel


def _extract_taps(conv: nn.Conv2d, maps: Tensor) -> list[Tensor]:
    """Return the input of each of the nine taps of `conv`, as views of `maps` at the output's size."""
    dilation = conv.dilation[0]
    stride = conv.stride[0]
    height, width = maps.shape[2:]
    padded = F.pad(maps, (dilation,) * 4)
    offsets = (0, dilation, 2 * dilation)
    return [padded[..., y : y + height : stride, x : x + width : stride] for y in offsets for x in offsets]


def _convolve_taps(conv: nn.Conv2d, taps: Sequence[Tensor], tap_weights: Tensor | None = None) -> Tensor:
    """Apply the kernel of `conv` to nine (B, C, h, w) `taps`, scaled by (B, 9, h, w) `tap_weights`."""
    if tap_weights is not None:
        taps = [tap * weight for tap, weight in zip(taps, tap_weights.split(1, 1), strict=True)]
    kernel = conv.weight.permute(0, 2, 3, 1).flatten(1)[..., None, None]
    return F.conv2d(torch.cat(list(taps), 1), kernel, conv.bias)


def _sample_taps(maps: Tensor, grid: Tensor) -> Sequence[Tensor]:
    """Sample nine (B, C, h, w) taps from `maps` at the coordinates of a (B, 9 * h, w, 2) `grid`."""
    with autocast(torch.float32, maps.device):
        return F.grid_sample(maps.float(), grid, align_corners=False).to(maps.dtype).chunk(TAP_COUNT, 2)


class DepthOperator(nn.Module):
    """The base class of modules that compute `conv(features)` with guidance from depth.

    Attributes:
        depth: The (B, 1, H, W) encoded depth of the current batch, which `DepthGuided` sets.
    """

    depth: Tensor

    def forward(self, conv: nn.Conv2d, features: Tensor) -> Tensor:
        raise NotImplementedError


@MODELS.register_module()
class DepthAwareConv(DepthOperator):
    """Weights each kernel tap by its depth similarity to the centre (Wang and Neumann 2018).

    Args:
        sharpness: The weight is exp(-`sharpness` |difference in log depth|), or 1 where depth is missing.
    """

    def __init__(self, sharpness: float = 4.0) -> None:
        super().__init__()
        self.sharpness = sharpness

    def forward(self, conv: nn.Conv2d, features: Tensor) -> Tensor:
        tap_depths = torch.cat(_extract_taps(conv, resize_depth(self.depth, features.shape[2:])), 1)
        centre_depth = tap_depths[:, 4:5]
        valid_mask = (tap_depths != 0) & (centre_depth != 0)
        similarity = (-self.sharpness * (tap_depths - centre_depth).abs() * valid_mask).exp()
        return _convolve_taps(conv, _extract_taps(conv, features), similarity.to(features.dtype))


@MODELS.register_module()
class SConv(DepthOperator):
    """A modulated deformable convolution whose offsets and weights come from depth (Chen et al. 2021).

    The weights are twice a sigmoid and start at 1, which preserves the pretrained function.

    Args:
        channels: The channels of the depth features.
    """

    def __init__(self, channels: int = 64) -> None:
        super().__init__()
        layers = [
            ConvModule(in_channels, channels, 3, padding=1, norm_cfg=BATCH_NORM)
            for in_channels in (1, channels, channels)
        ]
        self.project = nn.Sequential(*layers)
        self.offsets = nn.Conv2d(channels, 2 * TAP_COUNT, 3, padding=1)  # the row, then column, of each tap
        self.gather = nn.Conv2d(channels, channels, 3)
        self.weights = nn.Conv2d(channels, TAP_COUNT, 1)
        for parameter in (*self.offsets.parameters(), *self.weights.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, conv: nn.Conv2d, features: Tensor) -> Tensor:
        height, width = features.shape[2:]
        stride = conv.stride[0]
        dilation = conv.dilation[0]
        depth_features = self.project(resize_depth(self.depth, (height, width)))
        offsets = F.conv2d(depth_features, self.offsets.weight, self.offsets.bias, stride, padding=1).float()
        tap_indices = torch.arange(TAP_COUNT, device=features.device)[:, None, None]
        centre_rows = torch.arange(0, height, stride, device=features.device)[:, None]
        centre_columns = torch.arange(0, width, stride, device=features.device)
        rows = centre_rows + dilation * (tap_indices // 3 - 1) + offsets[:, 0::2]
        columns = centre_columns + dilation * (tap_indices % 3 - 1) + offsets[:, 1::2]
        grid = torch.stack([(2 * columns + 1) / width, (2 * rows + 1) / height], -1).flatten(1, 2) - 1
        geometry = _convolve_taps(self.gather, _sample_taps(depth_features, grid)).relu()
        tap_weights = 2 * self.weights(geometry).sigmoid()
        return _convolve_taps(conv, _sample_taps(features, grid), tap_weights)


class DepthGuidedConv2d(nn.Conv2d):
    """A convolution that delegates its computation to a `DepthOperator`."""

    operator: ModuleReference[DepthOperator]

    @classmethod
    def convert_module(cls, conv: Any, operator: DepthOperator) -> None:
        """Convert `conv` to this class in place, which preserves its state-dict keys."""
        conv.__class__ = cls
        conv.operator = ModuleReference(operator)

    def forward(self, features: Tensor) -> Tensor:
        return self.operator.module(self, features)


@MODELS.register_module()
class DepthGuided(RGBDBackbone):
    """A single encoder in which selected 3x3 convolutions are guided by depth.

    Args:
        encoder: The config of an RGB backbone.
        operator: The config of a `DepthAwareConv` or `SConv`. Each selected convolution gets its own.
        layers: Glob patterns of the convolutions' module names. The default selects one convolution in the
            first block of each ResNet stage.
        **options: `depth_dropout` and `pretrained`, as in `RGBDBackbone`.
    """

    def __init__(
        self,
        encoder: Mapping[str, Any],
        operator: Mapping[str, Any],
        layers: Sequence[str] = ("*.0.conv2",),
        **options: Any,
    ) -> None:
        super().__init__(encoder, False, **options)
        self.operators = nn.ModuleList()
        for name, conv in self.encoder.named_modules():
            if isinstance(conv, nn.Conv2d) and any(fnmatchcase(name, pattern) for pattern in layers):
                if conv.kernel_size != (3, 3) or conv.groups != 1 or conv.padding != conv.dilation:
                    raise InputError(
                        f"`layers` matches {name}, which is not an ungrouped 3x3 convolution with padding "
                        f"equal to its dilation: {conv}."
                    )
                check_replaceable_convolution(conv, name)
                operator_module = MODELS.build(operator)
                self.operators.append(operator_module)
                DepthGuidedConv2d.convert_module(conv, operator_module)
        if not self.operators:
            raise InputError(f"`layers` {layers} matches no convolution of {type(self.encoder).__name__}.")

    def encode(self, image: Tensor, depth: Tensor) -> Any:
        for operator in self.operators:
            operator.depth = depth.detach()
        return self.encoder(image)
