"""Layers shared by several networks. Downsampling rounds sizes up, so any input size is supported."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import mmcv.cnn
import torch
import torch.nn.functional as F
from torch import Tensor, nn

NormConfig = Mapping[str, Any] | None
BATCH_NORM = {"type": "BN"}

ModuleT = TypeVar("ModuleT", bound=nn.Module)


@dataclass(eq=False)
class ModuleReference(Generic[ModuleT]):
    """Refers to a module without registering it as a submodule, which would add state-dict keys.

    A deep copy of a model that contains both the reference and the module refers to the copied module.
    """

    module: ModuleT


def list_modules(modules: nn.Module) -> list[Any]:
    """Return the items of a `ModuleList`, or a list of any other single module."""
    return list(modules) if isinstance(modules, nn.ModuleList) else [modules]


def is_plain_convolution(module: nn.Module) -> bool:
    """Return whether `module` is torch's or MMCV's `Conv2d`, and not a subclass that does more."""
    return type(module) in (nn.Conv2d, mmcv.cnn.Conv2d)


def build_norm_activation(
    channels: int, norm_cfg: NormConfig, activation: type[nn.Module] | None = nn.ReLU
) -> list[nn.Module]:
    """Build a normalisation layer and an activation, omitting whichever is None. PReLU is per-channel."""
    layers = []
    if norm_cfg:
        layers.append(mmcv.cnn.build_norm_layer(dict(norm_cfg), channels)[1])
    if activation is nn.PReLU:
        layers.append(nn.PReLU(channels))
    elif activation is not None:
        layers.append(activation())
    return layers


def build_conv_block(
    in_channels: int,
    out_channels: int,
    kernel_size: int,
    norm_cfg: NormConfig,
    activation: type[nn.Module] | None = nn.ReLU,
    stride: int = 1,
    dilation: int = 1,
) -> nn.Sequential:
    """Build a convolution with 'same' padding, a normalisation layer and an activation.

    It keeps torch's initial weights, which are smaller than those of MMCV's `ConvModule` and therefore
    have a higher effective learning rate in front of a normalisation layer.
    """
    padding = kernel_size // 2 * dilation
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=not norm_cfg)
    return nn.Sequential(conv, *build_norm_activation(out_channels, norm_cfg, activation))


def build_upsampling_block(in_channels: int, out_channels: int, norm_cfg: NormConfig) -> nn.Sequential:
    """Build a 3x3 transposed convolution that doubles the resolution, a normalisation layer and a ReLU."""
    conv = nn.ConvTranspose2d(in_channels, out_channels, 3, stride=2, padding=1, output_padding=1, bias=False)
    return nn.Sequential(conv, *build_norm_activation(out_channels, norm_cfg))


def crop_like(features: Tensor, reference: Tensor) -> Tensor:
    """Crop `features` to the size of `reference`, removing what 2x upsampling adds to an odd size."""
    return features.narrow(2, 0, reference.shape[2]).narrow(3, 0, reference.shape[3])


def pad_to_even(features: Tensor) -> Tensor:
    """Pad (B, C, H, W) `features` to an even size by replicating the last row and column."""
    height, width = features.shape[2:]
    padding = (0, (width + 1) // 2 * 2 - width, 0, (height + 1) // 2 * 2 - height)
    return F.pad(features, padding, mode="replicate")


def pool_with_corners(features: Tensor) -> tuple[Tensor, Tensor]:
    """Apply 2x2 max pooling, and record the corner of each window that held the maximum.

    Unlike torch's pooling indices, corners are an ordinary feature map, which can be exported to ONNX
    or warped by optical flow.

    Returns:
        The maxima and their corners (0 to 3, row-major), both (B, C, ceil(H / 2), ceil(W / 2)).
    """
    padded = pad_to_even(features)
    corner_values = [padded[..., row::2, column::2].detach() for row in (0, 1) for column in (0, 1)]
    pooled = F.max_pool2d(padded, 2)
    past_first, past_second, past_third = ((values < pooled).to(pooled.dtype) for values in corner_values[:3])
    return pooled, past_first * (1 + past_second * (1 + past_third))


def unpool_to_corners(features: Tensor, corners: Tensor) -> Tensor:
    """Double the size of `features`, writing each value to its corner and zeros to the other three."""
    rows, columns = (torch.arange(2 * length, device=features.device) % 2 for length in features.shape[2:])
    output_corners = (2 * rows[:, None] + columns).to(features.dtype)
    values = F.interpolate(features, scale_factor=2.0)
    selected_corners = F.interpolate(corners, scale_factor=2.0)
    return values * ((selected_corners - output_corners).abs() < 0.5)


class ImagePooling(nn.Module):
    """ASPP's global average pooling branch. It has no batch norm, which cannot train on a single image."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.project = build_conv_block(in_channels, out_channels, 1, None)

    def forward(self, features: Tensor) -> Tensor:
        return self.project(features.mean((2, 3), keepdim=True)).expand(-1, -1, *features.shape[2:])
