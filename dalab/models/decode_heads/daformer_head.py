"""DAFormer's decode head (Hoyer et al. 2022)."""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.cnn import ConvModule, DepthwiseSeparableConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...ops.upsampled import resize_features


@MODELS.register_module()
class DAFormerHead(BaseDecodeHead):
    """Context-aware fusion of all backbone stages (DAFormer, Hoyer et al. 2022).

    Args:
        embed_channels: Each stage is projected to this many channels and resized to the finest stage.
        dilations: The branches of the fusion: a 1x1 convolution for dilation 1, and a depthwise-separable
            3x3 convolution for each other. One 3x3 convolution merges them.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(
        self, embed_channels: int = 256, dilations: Sequence[int] = (1, 6, 12, 18), **kwargs: Any
    ) -> None:
        super().__init__(input_transform="multiple_select", **kwargs)
        concat_channels = embed_channels * len(self.in_channels)
        layer_options = {"norm_cfg": self.norm_cfg, "act_cfg": self.act_cfg}
        self.projections = nn.ModuleList(
            nn.Conv2d(stage_channels, embed_channels, 1) for stage_channels in self.in_channels
        )
        self.branches = nn.ModuleList()
        for dilation in dilations:
            if dilation > 1:
                branch = DepthwiseSeparableConvModule(
                    concat_channels, self.channels, 3, padding=dilation, dilation=dilation, **layer_options
                )
            else:
                branch = ConvModule(concat_channels, self.channels, 1, **layer_options)
            self.branches.append(branch)
        self.fusion = ConvModule(len(dilations) * self.channels, self.channels, 3, padding=1, **layer_options)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        stages = self._transform_inputs(inputs)
        size = stages[0].shape[2:]
        embeddings = [projection(stage) for projection, stage in zip(self.projections, stages, strict=True)]
        features = torch.cat([resize_features(maps, size, self.align_corners) for maps in embeddings], 1)
        features = torch.cat([branch(features) for branch in self.branches], 1)
        return self.cls_seg(self.fusion(features))
