"""STDC's detail head (Fan et al. 2021)."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmseg.models.decode_heads import FCNHead
from mmseg.registry import MODELS
from torch import Tensor

from ...ops import IGNORE_INDEX
from ...ops.masks import compute_boundary_mask
from ...ops.upsampled import resize_features


@MODELS.register_module()
class DetailHead(FCNHead):
    """STDC's auxiliary head, which learns class boundaries by cross-entropy and Dice (Fan et al. 2021).

    A boundary pixel is one next to another class. MMSegmentation's `STDCHead` also treats the outlines of
    ignored regions as boundaries, and its losses synchronise with the GPU several times per step.

    Args:
        num_classes: Ignored. The head has one output channel.
        **kwargs: Options of `FCNHead`.
    """

    def __init__(self, num_classes: int | None = None, **kwargs: Any) -> None:
        super().__init__(num_classes=2, out_channels=1, threshold=0.5, **kwargs)

    def loss_by_feat(self, seg_logits: Tensor, batch_data_samples: Sequence[Any]) -> dict[str, Tensor]:
        label = self._stack_batch_gt(batch_data_samples)[:, 0]
        logits = resize_features(seg_logits.float(), label.shape[1:], self.align_corners)[:, 0]
        valid_mask = (label != IGNORE_INDEX).float()
        edges = compute_boundary_mask(label, radius=1) * valid_mask
        probability = logits.sigmoid() * valid_mask
        intersection = (probability * edges).sum((1, 2))
        cardinality = (probability.square() + edges).sum((1, 2))
        return {
            "loss_edges": F.binary_cross_entropy_with_logits(logits, edges, valid_mask),
            "loss_dice": (1 - (2 * intersection + 1) / (cardinality + 1)).mean(),
        }
