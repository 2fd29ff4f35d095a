"""SegNet's decode head (Badrinarayanan et al. 2017)."""

from collections.abc import Sequence
from typing import Any

from mmseg.registry import MODELS
from torch import Tensor, nn

from ..backbones.vgg import STAGE_SETTINGS
from ..layers import build_conv_block, crop_like, unpool_to_corners
from .base import MultiStageHead


@MODELS.register_module()
class SegNetHead(MultiStageHead):
    """VGG-16 in reverse, with max unpooling (SegNet, Badrinarayanan et al. 2017).

    It needs a `VGG16` backbone with `corners=True`.

    Args:
        channels: The backbone's `channels`.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(self, channels: int = 64, **kwargs: Any) -> None:
        stage_channels = [multiplier * channels for multiplier, _ in STAGE_SETTINGS]
        super().__init__([*stage_channels, stage_channels[-1]], channels, **kwargs)
        self.blocks = nn.ModuleList()
        for level, (_, conv_count) in enumerate(STAGE_SETTINGS):
            in_channels = stage_channels[level]
            layers = [
                build_conv_block(in_channels, in_channels, 3, self.norm_cfg) for _ in range(conv_count - 1)
            ]
            if level > 0:  # the classifier is the last convolution of level 0
                layers.append(build_conv_block(in_channels, stage_channels[level - 1], 3, self.norm_cfg))
            self.blocks.append(nn.Sequential(*layers))
        self.conv_seg = nn.Conv2d(channels, self.out_channels, 3, padding=1)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        *corner_maps, features = self._transform_inputs(inputs)
        for corners, block in reversed(list(zip(corner_maps, self.blocks, strict=True))):
            features = block(unpool_to_corners(crop_like(features, corners), corners))
        return self.cls_seg(features)
