"""Gated-SCNN's decode head (Takikawa et al. 2019)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...ops import IGNORE_INDEX
from ...ops.probabilities import compute_edge_strength
from ...ops.upsampled import upsampled_cross_entropy
from ..layers import ImagePooling, NormConfig, build_conv_block, build_norm_activation
from .base import MultiStageHead
from .edge_stream_head import balanced_edge_loss

EDGE_LOSS_WEIGHT = 20.0
EDGE_CONFIDENCE_THRESHOLD = 0.8
SKIP_CHANNELS = 48


class GatedConvBlock(nn.Module):
    """A residual block that halves its channels, scaled by 1 + a gate that also takes a semantic map."""

    def __init__(self, in_channels: int, norm_cfg: NormConfig) -> None:
        super().__init__()
        out_channels = in_channels // 2
        self.block = nn.Sequential(
            build_conv_block(in_channels, in_channels, 3, norm_cfg),
            build_conv_block(in_channels, in_channels, 3, norm_cfg, activation=None),
        )
        self.narrow = nn.Conv2d(in_channels, out_channels, 1)
        self.mix = nn.Conv2d(out_channels, out_channels, 1, bias=False)
        self.gate = nn.Sequential(
            *build_norm_activation(out_channels + 1, norm_cfg, activation=None),
            build_conv_block(out_channels + 1, out_channels + 1, 1, None),
            build_conv_block(out_channels + 1, 1, 1, norm_cfg, nn.Sigmoid),
        )

    def forward(self, features: Tensor, semantic_map: Tensor) -> Tensor:
        features = self.narrow((features + self.block(features)).relu())
        return self.mix(features * (1 + self.gate(torch.cat([features, semantic_map], 1))))


@MODELS.register_module()
class GatedShapeHead(MultiStageHead):
    """Gated-SCNN (Takikawa et al. 2019): DeepLabV3+ with a shape stream whose edges are an ASPP branch.

    It needs a `WithImage` backbone. In training, `forward` returns the class logits and the edge logits.

    Args:
        in_channels: The channels of the image, the stem, the skip connection, and the three stages that
            gate the shape stream.
        channels: The channels of each ASPP branch and of the decoder.
        dilations: The dilations of the ASPP.
        **kwargs: Options of `BaseDecodeHead`.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 256,
        dilations: Sequence[int] = (12, 24, 36),
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, channels, **kwargs)
        _, stem_channels, skip_channels, *gating_channels = in_channels
        last_channels = gating_channels[-1]
        norm_cfg = self.norm_cfg
        self.rounds = nn.ModuleList(
            GatedConvBlock(stem_channels // 2**level, norm_cfg) for level in range(len(gating_channels))
        )
        self.hints = nn.ModuleList(nn.Conv2d(stage_channels, 1, 1) for stage_channels in gating_channels)
        self.edges = nn.Conv2d(stem_channels // 2 ** len(gating_channels), 1, 1)
        self.with_gradient = nn.Conv2d(2, 1, 1)
        self.edge_branch = build_conv_block(1, channels, 1, norm_cfg)
        dilated_branches = [
            build_conv_block(last_channels, channels, 3, norm_cfg, dilation=dilation)
            for dilation in dilations
        ]
        pointwise_branch = build_conv_block(last_channels, channels, 1, norm_cfg)
        pooling_branch = ImagePooling(last_channels, channels)
        self.branches = nn.ModuleList([pointwise_branch, pooling_branch, *dilated_branches])
        self.narrow = nn.Conv2d((len(self.branches) + 1) * channels, channels, 1)
        self.skip = nn.Conv2d(skip_channels, SKIP_CHANNELS, 1)
        self.finish = nn.Sequential(
            build_conv_block(channels + SKIP_CHANNELS, channels, 3, norm_cfg),
            build_conv_block(channels, channels, 3, norm_cfg),
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor | tuple[Tensor, Tensor]:
        image, shape_features, skip_stage, *gating_stages = self._transform_inputs(inputs)
        last_stage = gating_stages[-1]
        for block, projection, stage in zip(self.rounds, self.hints, gating_stages, strict=True):
            shape_features = block(shape_features, self.resize_like(projection(stage), shape_features))
        edge_logits = self.edges(shape_features)
        # The image gradient replaces the paper's Canny edges, which run on the host and cannot be exported.
        image_gradient = self.resize_like(compute_edge_strength(image), edge_logits).clamp_max(1)
        edge_map = self.with_gradient(torch.cat([edge_logits.sigmoid(), image_gradient], 1)).sigmoid()
        branch_outputs = [self.edge_branch(self.resize_like(edge_map, last_stage))]
        branch_outputs += [branch(last_stage) for branch in self.branches]
        features = self.resize_like(self.narrow(torch.cat(branch_outputs, 1)), skip_stage)
        logits = self.cls_seg(self.finish(torch.cat([features, self.skip(skip_stage)], 1)))
        return (logits, edge_logits) if self.training else logits

    def loss_by_feat(self, seg_logits: Any, batch_data_samples: Sequence[Any]) -> dict[str, Tensor]:
        """Return the configured losses, the edge loss, and the two terms of the dual-task regulariser."""
        logits, edge_logits = seg_logits
        label_map = self._stack_batch_gt(batch_data_samples)
        label = label_map[:, 0]
        edge_logits = self.resize_like(edge_logits.float(), label_map)[:, 0]
        edge_mask = ((edge_logits.sigmoid() > EDGE_CONFIDENCE_THRESHOLD) & (label != IGNORE_INDEX)).float()
        edge_cross_entropy = upsampled_cross_entropy(logits, label, edge_mask, self.align_corners)
        coarse_label = F.interpolate(label_map.float(), logits.shape[2:], mode="nearest-exact")
        one_hot = (coarse_label == torch.arange(logits.shape[1], device=label.device)[:, None, None]).float()
        valid_mask = coarse_label != IGNORE_INDEX
        sample = F.gumbel_softmax(logits.float(), tau=0.5, dim=1) * valid_mask
        boundary_error = (compute_edge_strength(sample) - compute_edge_strength(one_hot)).abs() * valid_mask
        return {
            **super().loss_by_feat(logits, batch_data_samples),
            "loss_edges": EDGE_LOSS_WEIGHT * balanced_edge_loss(edge_logits, label),
            "loss_on_edges": edge_cross_entropy * edge_mask.numel() / edge_mask.sum().clamp_min(1),
            "loss_outlines": boundary_error.sum() / (boundary_error > 1e-3).sum().clamp_min(1),
        }
