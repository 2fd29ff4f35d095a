"""An image-guided decode head for the tokens of a `FoundationEncoder`."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...ops.upsampled import resize_features
from ..layers import BATCH_NORM
from .base import set_default_options


def _compute_local_mean(maps: Tensor, window_size: int) -> Tensor:
    pooled = F.avg_pool2d(maps, window_size, ceil_mode=True)
    return resize_features(pooled, maps.shape[2:], align_corners=False)


def normalise_local_contrast(image: Tensor) -> Tensor:
    """Subtract the local mean of a (B, 3, H, W) `image`, and divide by the local mean absolute deviation.

    Edges then have similar values in daylight, at dusk and in synthetic images.
    """
    deviation = image - _compute_local_mean(image, 8)
    return deviation / (_compute_local_mean(deviation.abs().mean(1, keepdim=True), 16) + 0.03)


@MODELS.register_module()
class DetailPyramidHead(BaseDecodeHead):
    """Upsamples concatenated tokens to half the image's resolution, guided by a light branch on the image.

    Args:
        in_channels: The channels of the tokens.
        width: The channels at the tokens' resolution. They halve at each of two upsampling steps.
        token_dropout: The fraction of the tokens' channels that is dropped for each training crop.
        spread: A token also encodes the layout within its patch, so each of `spread` x `spread` subpatches
            gets its own projection. Subpatches 4 pixels wide work best.
        **kwargs: Options of `BaseDecodeHead`.
    """

    @set_default_options(dropout_ratio=0, norm_cfg=BATCH_NORM, init_cfg=None)
    def __init__(
        self, in_channels: int, width: int = 128, token_dropout: float = 0.25, spread: int = 2, **kwargs: Any
    ) -> None:
        super().__init__(in_channels, width // 4, **kwargs)
        half_width = width // 2
        quarter_width = width // 4
        self.drop = nn.Dropout2d(token_dropout)
        self.narrow = self._build_block(in_channels, 2 * width, 1)
        self.context = self._build_block(2 * width, width, 1)
        self.neighbours = nn.ModuleList(
            self._build_block(width, width, 3, dilation=dilation) for dilation in (1, 2, 3)
        )
        self.spread = nn.ConvTranspose2d(width, half_width, spread, spread)
        self.fine = self._build_block(3, 16, 4, stride=2)
        self.coarse = self._build_block(16, quarter_width, 4, stride=2)
        self.fuse_coarse = self._build_block(half_width + quarter_width, half_width, 3)
        self.lighten = nn.Conv2d(half_width, 16, 1)
        self.fuse_fine = self._build_block(32, quarter_width, 3)
        self.shortcut = nn.Conv2d(half_width, self.out_channels, 1)

    def _build_block(
        self, in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, dilation: int = 1
    ) -> nn.Sequential:
        padding = (kernel_size - 1) // 2 * dilation
        block = ConvModule(
            in_channels, out_channels, kernel_size, stride, padding, dilation, norm_cfg=self.norm_cfg
        )
        block.conv.reset_parameters()  # torch's initial weights are smaller than MMCV's, and learn faster
        return nn.Sequential(block.conv, block.norm, block.activate)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        image = inputs[0]
        tokens = inputs[-1]
        fine_guide = self.fine(normalise_local_contrast(image).contiguous(memory_format=torch.channels_last))
        coarse_guide = self.coarse(fine_guide)
        features = self.context(self.narrow(self.drop(tokens)))
        for block in self.neighbours:
            features = features + block(features)
        features = resize_features(self.spread(features), coarse_guide.shape[2:], align_corners=False)
        features = self.fuse_coarse(torch.cat([features, coarse_guide], 1))
        fine_features = resize_features(self.lighten(features), fine_guide.shape[2:], align_corners=False)
        coarse_logits = resize_features(self.shortcut(features), fine_guide.shape[2:], align_corners=False)
        return coarse_logits + self.cls_seg(self.fuse_fine(torch.cat([fine_features, fine_guide], 1)))
