"""The discriminator and the generator that adversarial methods train alongside a segmentor."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..utils.errors import InputError, check_count

MIN_DISCRIMINATOR_INPUT_SIZE = 32
GENERATOR_BLOCK_COUNT = 5


class Discriminator(nn.Module):
    """A patch discriminator of five 4x4 convolutions with stride 2 (Tsai et al. 2018).

    Args:
        in_channels: The channels of the maps that it classifies.
        channels: The channels of the first convolution. Each of the next three doubles them.
        optimizer: The config of its separate optimizer.
    """

    def __init__(self, in_channels: int, channels: int, optimizer: Mapping[str, Any]) -> None:
        super().__init__()
        check_count(1, channels=channels)
        self.own_optimizer = optimizer
        layer_channels = [in_channels, channels, 2 * channels, 4 * channels, 8 * channels, 1]
        layers: list[nn.Module] = []
        for conv_in_channels, conv_out_channels in pairwise(layer_channels):
            layers.append(nn.Conv2d(conv_in_channels, conv_out_channels, 4, stride=2, padding=1))
            layers.append(nn.LeakyReLU(0.2, inplace=True))
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, maps: Tensor) -> Tensor:
        """Return float32 (B, 1, H / 32, W / 32) logits for (B, `in_channels`, H, W) `maps`."""
        if min(maps.shape[2:]) < MIN_DISCRIMINATOR_INPUT_SIZE:
            raise InputError(
                f"A discriminator needs a `crop_size` of at least {MIN_DISCRIMINATOR_INPUT_SIZE}, "
                f"but its input has size {tuple(maps.shape[2:])}."
            )
        return self.layers(maps).float()

    def forward_frozen(self, maps: Tensor) -> Tensor:
        """Run `forward` with detached parameters, so that the gradient reaches only `maps`."""
        detached = {name: parameter.detach() for name, parameter in self.named_parameters()}
        return torch.func.functional_call(self, detached, maps)


def _build_reflect_conv(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, padding_mode="reflect")


def _build_generator_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    conv = _build_reflect_conv(in_channels, out_channels, kernel_size, stride)
    # One group per channel is instance normalisation, with a kernel that preserves channels-last.
    return nn.Sequential(conv, nn.GroupNorm(out_channels, out_channels), nn.ReLU())


def _build_residual_branch(channels: int) -> nn.Sequential:
    first_block = _build_generator_block(channels, channels)
    conv, norm, _ = _build_generator_block(channels, channels)
    return nn.Sequential(first_block, conv, norm)


class StyleGenerator(nn.Module):
    """The image transformation network of Johnson et al. 2016, predicting a residual that starts at zero.

    Args:
        channels: The channels at full resolution. They double at each of two downsampling steps.
    """

    def __init__(self, channels: int = 32) -> None:
        super().__init__()
        check_count(1, channels=channels)
        self.down = nn.Sequential(
            _build_generator_block(3, channels, 9),
            _build_generator_block(channels, 2 * channels, stride=2),
            _build_generator_block(2 * channels, 4 * channels, stride=2),
        )
        self.blocks = nn.ModuleList(
            _build_residual_branch(4 * channels) for _ in range(GENERATOR_BLOCK_COUNT)
        )
        self.up = nn.ModuleList(
            [
                _build_generator_block(4 * channels, 2 * channels),
                _build_generator_block(2 * channels, channels),
            ]
        )
        self.out = _build_reflect_conv(channels, 3, 9)
        for parameter in self.out.parameters():
            nn.init.zeros_(parameter)

    def forward(self, image: Tensor) -> Tensor:
        """Translate a (B, 3, H, W) `image` in [0, 1]. The result has the same shape and is not clamped."""
        features = self.down(image - 0.5)
        for block in self.blocks:
            features = features + block(features)
        for block in self.up:
            features = block(F.interpolate(features, scale_factor=2.0))
        return image + self.out(features)[..., : image.shape[2], : image.shape[3]].float()
