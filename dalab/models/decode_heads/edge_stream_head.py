"""An auxiliary head that predicts class boundaries."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...ops import IGNORE_INDEX
from ...ops.masks import compute_boundary_mask
from ...ops.upsampled import resize_features
from ..layers import BATCH_NORM
from .base import set_default_options


def balanced_edge_loss(logits: Tensor, label: Tensor) -> Tensor:
    """Compute the class-balanced binary cross-entropy of (B, H, W) `logits` on the boundaries of `label`.

    Boundary pixels are weighted by the fraction of other pixels, and vice versa.
    """
    valid_mask = (label != IGNORE_INDEX).float()
    edges = compute_boundary_mask(label, radius=1) * valid_mask
    edge_ratio = edges.sum() / valid_mask.sum().clamp_min(1)
    weight = valid_mask * torch.lerp(edge_ratio, 1 - edge_ratio, edges)
    return F.binary_cross_entropy_with_logits(logits, edges, weight)


class EdgeOutputs(NamedTuple):
    """The (B, 1, h, w) boundary logits and the (B, channels, h, w) features that they are predicted from."""

    edges: Tensor
    edge_features: Tensor


@MODELS.register_module()
class EdgeStreamHead(BaseDecodeHead):
    """Refines the first stage through one gate for each later stage (after Takikawa et al. 2019).

    A gate computes g = sigmoid(conv(edge, semantic)) and returns conv((1 + g) * edge).

    Args:
        channels: The channels of the edge stream.
        loss_weight: The factor of the boundary loss.
        num_classes: Ignored. The head has one output channel.
        **kwargs: Options of `BaseDecodeHead`.
    """

    @set_default_options(dropout_ratio=0, norm_cfg=BATCH_NORM, out_channels=1, threshold=0.5)
    def __init__(
        self, channels: int = 32, loss_weight: float = 20.0, num_classes: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(channels=channels, num_classes=2, input_transform="multiple_select", **kwargs)
        stem_channels, *gating_channels = self.in_channels
        self.loss_weight = loss_weight
        self.stem = ConvModule(stem_channels, channels, 3, padding=1, norm_cfg=self.norm_cfg)
        self.hints = nn.ModuleList(nn.Conv2d(stage_channels, 1, 1) for stage_channels in gating_channels)
        self.gates = nn.ModuleList(nn.Conv2d(channels + 1, 1, 1) for _ in gating_channels)
        self.blocks = nn.ModuleList(
            ConvModule(channels, channels, 3, padding=1, norm_cfg=self.norm_cfg) for _ in gating_channels
        )

    def forward(self, inputs: Sequence[Tensor]) -> EdgeOutputs:
        first_stage, *gating_stages = self._transform_inputs(inputs)
        features = self.stem(first_stage)
        for index, (stage, projection) in enumerate(zip(gating_stages, self.hints, strict=True)):
            semantic_map = resize_features(projection(stage), features.shape[2:], self.align_corners)
            attention = self.gates[index](torch.cat([features, semantic_map], 1)).sigmoid()
            features = self.blocks[index]((1 + attention) * features)
        return EdgeOutputs(self.cls_seg(features), features)

    def loss_by_feat(self, seg_logits: Any, batch_data_samples: Sequence[Any]) -> dict[str, Tensor]:
        label = self._stack_batch_gt(batch_data_samples)[:, 0]
        logits = resize_features(seg_logits[0].float(), label.shape[1:], self.align_corners)[:, 0]
        return {"loss_edges": self.loss_weight * balanced_edge_loss(logits, label)}
