"""ESPNet's decode head (Mehta et al. 2018)."""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..backbones.espnet import OUTPUT_CHANNELS, ESPBlock
from ..layers import build_conv_block, build_norm_activation, crop_like
from .base import MultiStageHead


@MODELS.register_module()
class ESPNetHead(MultiStageHead):
    """The light decoder of ESPNet (Mehta et al. 2018), for an `ESPNet` backbone.

    Args:
        channels: The channels of the decoder. The paper uses the class count, but an ESP block needs at
            least five.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(self, channels: int = 20, **kwargs: Any) -> None:
        super().__init__(OUTPUT_CHANNELS, channels, **kwargs)
        fine_channels, middle_channels, coarse_channels = OUTPUT_CHANNELS
        self.coarse = nn.Sequential(
            build_conv_block(coarse_channels, channels, 1, self.norm_cfg, activation=None),
            self._build_upsampler(),
        )
        self.skip = build_conv_block(middle_channels, channels, 1, self.norm_cfg, nn.PReLU)
        self.middle = nn.Sequential(ESPBlock(2 * channels, channels, self.norm_cfg), self._build_upsampler())
        self.fine = build_conv_block(fine_channels + channels, channels, 3, self.norm_cfg, nn.PReLU)
        self.conv_seg = nn.ConvTranspose2d(channels, self.out_channels, 2, stride=2)

    def _build_upsampler(self) -> nn.Sequential:
        conv = nn.ConvTranspose2d(self.channels, self.channels, 2, stride=2, bias=False)
        return nn.Sequential(conv, *build_norm_activation(self.channels, self.norm_cfg, nn.PReLU))

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        fine_stage, middle_stage, coarse_stage = self._transform_inputs(inputs)
        skip = self.skip(middle_stage)
        features = crop_like(self.coarse(coarse_stage), middle_stage)
        features = crop_like(self.middle(torch.cat([skip, features], 1)), fine_stage)
        return self.cls_seg(self.fine(torch.cat([features, fine_stage], 1)))
