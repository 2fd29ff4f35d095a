"""The modules that fuse the RGB and depth streams of a `TwoStream` backbone after each stage."""

from itertools import pairwise

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

# The next stage's RGB input, its depth input, and the stage's output for the decode head.
FusionOutput = tuple[Tensor, Tensor, Tensor]


def _build_channel_attention(*layer_channels: int) -> nn.Sequential:
    """Build global average pooling, 1x1 convolutions through `layer_channels`, and a sigmoid."""
    layers: list[nn.Module] = [nn.AdaptiveAvgPool2d(1)]
    for in_channels, out_channels in pairwise(layer_channels):
        layers += [nn.Conv2d(in_channels, out_channels, 1), nn.ReLU()]
    return nn.Sequential(*layers[:-1], nn.Sigmoid())


class Fusion(nn.Module):
    """The base class of fusion modules, which map two (B, `channels`, h, w) streams to a `FusionOutput`.

    Args:
        channels: The channels of the stage. `TwoStream` supplies it.
        last: Whether the stage is the last. `TwoStream` supplies it.

    Attributes:
        after_stem: Whether the streams are also fused between the stem and the first stage.
    """

    after_stem = False

    def __init__(self, channels: int, last: bool) -> None:
        super().__init__()


@MODELS.register_module()
class SumFusion(Fusion):
    """Adds the depth features to the RGB stream (FuseNet, Hazirbas et al. 2016).

    Each channel has a gain that starts at 0. With the paper's plain sum, accuracy is poor without depth.
    """

    after_stem = True

    def __init__(self, channels: int, last: bool) -> None:
        super().__init__(channels, last)
        self.gain = nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, rgb: Tensor, depth: Tensor) -> FusionOutput:
        fused = rgb + depth * self.gain.to(depth.dtype)
        return fused, depth, fused


@MODELS.register_module()
class AttentionFusion(Fusion):
    """Sums the streams after channel attention (RFNet, Sun et al. 2020).

    The skip connections carry the RGB features from before the fusion.
    """

    def __init__(self, channels: int, last: bool) -> None:
        super().__init__(channels, last)
        self.rgb = _build_channel_attention(channels, channels)
        self.depth = _build_channel_attention(channels, channels)
        self.is_last = last

    def forward(self, rgb: Tensor, depth: Tensor) -> FusionOutput:
        depth = depth * self.depth(depth)
        fused = rgb * self.rgb(rgb) + depth
        return fused, depth, fused if self.is_last else rgb


@MODELS.register_module()
class SqueezeFusion(Fusion):
    """Sums the streams after squeeze-and-excitation (ESANet, Seichter et al. 2021).

    `reduction` is the channel reduction ratio of the excitation.
    """

    after_stem = True

    def __init__(self, channels: int, last: bool, reduction: int = 16) -> None:
        super().__init__(channels, last)
        hidden_channels = max(4, channels // reduction)
        self.rgb = _build_channel_attention(channels, hidden_channels, channels)
        self.depth = _build_channel_attention(channels, hidden_channels, channels)
        # The depth weights start near 0, so that the RGB stream learns to work without depth.
        *_, output_bias = self.depth.parameters()
        nn.init.constant_(output_bias, -3)

    def forward(self, rgb: Tensor, depth: Tensor) -> FusionOutput:
        fused = rgb * self.rgb(rgb) + depth * self.depth(depth)
        return fused, depth, fused


@MODELS.register_module()
class SAGateFusion(Fusion):
    """Blends the streams by per-pixel weights and feeds the result to both (SA-Gate, Chen et al. 2020).

    `reduction` is the channel reduction ratio of the channel attention.
    """

    def __init__(self, channels: int, last: bool, reduction: int = 16) -> None:
        super().__init__(channels, last)
        hidden_channels = max(4, channels // reduction)
        self.to_rgb = _build_channel_attention(2 * channels, hidden_channels, channels)
        self.to_depth = _build_channel_attention(2 * channels, hidden_channels, channels)
        self.choice = nn.Conv2d(2 * channels, 2, 1)

    def forward(self, rgb: Tensor, depth: Tensor) -> FusionOutput:
        streams = torch.cat([rgb, depth], 1)
        recalibrated_rgb = rgb + self.to_rgb(streams) * depth
        recalibrated_depth = depth + self.to_depth(streams) * rgb
        weights = self.choice(torch.cat([recalibrated_rgb, recalibrated_depth], 1)).softmax(1).to(rgb.dtype)
        fused = weights[:, :1] * rgb + weights[:, 1:] * depth
        return ((rgb + fused) / 2).relu(), ((depth + fused) / 2).relu(), fused
