"""The input of an RGB-D segmentor: the normalised image, followed by the planes of `unpack_depth`."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmseg.models import SegDataPreProcessor
from mmseg.registry import MODELS
from torch import Tensor, nn

from ....ops.depth import encode_depth
from ....utils.errors import InputError, check_ratio
from ...interfaces import DepthBackbone
from ...layers import is_plain_convolution


def check_replaceable_convolution(conv: nn.Conv2d, name: str) -> None:
    """Raise an `InputError` if `conv` is a subclass, whose own `forward` a replacement would discard."""
    if not is_plain_convolution(conv):
        raise InputError(
            f"The layer {name} of `encoder` is a {type(conv).__name__}, not a plain convolution. "
            "Use TwoStream."
        )


class RGBDBackbone(BaseModule, DepthBackbone):
    """The base class of RGB-D backbones. A subclass implements `encode`.

    Args:
        encoder: The config of an RGB backbone.
        hha: Use the three HHA planes instead of one depth plane.
        depth_dropout: The probability that a training image's depth is dropped.
        pretrained: Passed to the encoder, as `EncoderDecoder` does.
    """

    def __init__(
        self,
        encoder: Mapping[str, Any],
        hha: bool = False,
        depth_dropout: float = 0.5,
        pretrained: str | None = None,
    ) -> None:
        super().__init__()
        check_ratio(depth_dropout=depth_dropout)
        self.encoder_config = dict(encoder)
        if pretrained:
            self.encoder_config["pretrained"] = pretrained
        self.encoder = MODELS.build(self.encoder_config)
        self.hha = hha
        self.depth_dropout = depth_dropout
        self.depth_planes = 5 if hha else 2
        self.depth_channels = 3 if hha else 1

    def encode(self, image: Tensor, depth: Tensor) -> Any:
        """Return the stages of a normalised (B, 3, H, W) `image` and (B, `depth_channels`, H, W) `depth`."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Any:
        image = inputs[:, :3]
        depth = inputs[:, 3:]
        if depth.shape[1] < self.depth_planes:
            raise InputError(
                f"{type(self).__name__} takes {self.depth_planes} depth planes, but got {depth.shape[1]}. "
                f"Use LoadDepth(hha={self.hha}), PackRGBDInputs and RGBDPreProcessor."
            )
        if self.training and self.depth_dropout:
            keep_mask = torch.rand_like(depth[:, :1, :1, :1]) >= self.depth_dropout
            depth = depth * keep_mask
        if self.hha:
            valid_mask = depth[:, 1:2]
            return self.encode(image, (4 * depth[:, 2:] - 1.5) * valid_mask)
        return self.encode(image, encode_depth(depth))


@MODELS.register_module()
class RGBDPreProcessor(SegDataPreProcessor):
    """A `SegDataPreProcessor` for the image planes, which pads the depth planes as unmeasured."""

    def forward(self, data: dict, training: bool = False) -> dict[str, Any]:
        samples = self.cast_data(data["inputs"])
        result = super().forward({**data, "inputs": [sample[:3] for sample in samples]}, training)
        height, width = result["inputs"].shape[2:]
        depths = [
            F.pad(sample[3:].float(), (0, width - sample.shape[2], 0, height - sample.shape[1]))
            for sample in samples
        ]
        return {**result, "inputs": torch.cat([result["inputs"], torch.stack(depths)], 1)}
