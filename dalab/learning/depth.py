"""Parts that use depth maps, as an auxiliary task or to weight and regularise the segmentation."""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from ..models import Adapter
from ..ops import IGNORE_INDEX
from ..ops.depth import NEAR_INVERSE_DEPTH, berhu_loss, edge_aware_smoothness_loss, resize_depth
from ..ops.upsampled import upsampled_cross_entropy
from ..utils.errors import InputError
from .batch import Batch
from .labelers import ArgmaxLabeler
from .part import Part
from .step import Step

MIN_INVERSE_DEPTH = 0.01  # 100 m; bounds the relative error on the sky, whose inverse depth is 0


@MODELS.register_module()
class DepthLoss(Part):
    """A regularizer for depth estimation as an auxiliary task.

    The loss is the sum of the reverse Huber (berHu) losses of a `DepthGatedHead`'s depth predictions
    before and after its gates.

    Args:
        weight: The factor on the loss.
        output: The index of the head's depth output to train.
    """

    def __init__(self, weight: float = 1.0, output: int = 0) -> None:
        super().__init__()
        self.weight = weight
        self.output = output

    def forward(self, features: Any, batch: Batch, step: Step) -> Tensor:
        depth = batch.require_depth(self)
        predictions = step.student.predict_depths(features)
        output_count = predictions[0].shape[1]
        if not 0 <= self.output < output_count:
            raise InputError(
                f"DepthLoss: `output` is {self.output}, but the head has `depth_outputs`={output_count}. "
                "Outputs are counted from 0."
            )
        # A pixel whose pseudo-label has weight 0 still has valid depth.
        valid_mask = (batch.weight > 0) | (batch.label != IGNORE_INDEX)
        target = torch.cat([depth[:, :1], depth[:, 1:2] * valid_mask[:, None]], 1)
        losses = [berhu_loss(prediction[:, self.output, None], target) for prediction in predictions]
        return self.weight * torch.stack(losses).sum()


@MODELS.register_module()
class DepthAgreementLabeler(ArgmaxLabeler):
    """Weights pseudo-labels by the agreement of two depth outputs (CorDA, Wang et al. 2021).

    The agreement of the source and target domains' outputs is max(0, 1 - |difference| / true inverse
    depth), and 1 where depth is invalid. The pixel weights are multiplied by the agreement divided by its
    mean. The student needs a `DepthGatedHead` with `depth_outputs=2`.
    """

    def label_batch(self, teacher: Adapter, features: Any, batch: Batch) -> Batch:
        prediction = teacher.predict_depths(features)[0].float()
        inverse_depth, valid_mask = batch.require_depth(self).unbind(1)[:2]
        if prediction.shape[1] != 2:
            raise InputError(
                f"DepthAgreementLabeler needs a head with `depth_outputs=2`, but got {prediction.shape[1]}."
            )
        difference = F.interpolate(prediction.diff(dim=1), inverse_depth.shape[1:], mode="bilinear")[:, 0]
        relative_error = valid_mask * difference.abs() / inverse_depth.clamp_min(MIN_INVERSE_DEPTH)
        agreement = (1 - relative_error).clamp_min(0)
        mean_agreement = (agreement * batch.weight).sum() / batch.weight.sum().clamp_min(1)
        batch = super().label_batch(teacher, features, batch)
        return replace(batch, weight=batch.weight * agreement / mean_agreement.clamp_min(1e-3))


@MODELS.register_module()
class NearnessLoss(Part):
    """A regularizer: cross-entropy weighted by inverse depth (after Loukkal et al. 2019).

    Nearness is the inverse depth scaled and clipped to [0, 1]. Together with the objective's own
    cross-entropy, a pixel has the weight 1 + `weight` * nearness.

    Args:
        weight: The factor on the loss.
    """

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, features: Any, batch: Batch, step: Step) -> Tensor:
        nearness = (batch.require_depth(self)[:, 0] / NEAR_INVERSE_DEPTH).clamp_max(1)
        logits = step.student.logits(features)
        return self.weight * upsampled_cross_entropy(
            logits, batch.label, batch.weight * nearness, step.student.align_corners
        )


@MODELS.register_module()
class DepthSmoothness(Part):
    """A regularizer against class boundaries without a depth edge (after Papadopoulos et al. 2021).

    The loss is the mean of |gradient of probability| * exp(-`sharpness` * |gradient of nearness|), with
    spatial gradients and nearness as scaled inverse depth.

    Args:
        weight: The factor on the loss. Keep it small: some true boundaries, such as kerbs, have no depth
            edge.
        sharpness: How strongly a depth edge reduces the penalty.
    """

    def __init__(self, weight: float = 0.1, sharpness: float = 50.0) -> None:
        super().__init__()
        self.weight = weight
        self.sharpness = sharpness

    def forward(self, features: Any, batch: Batch, step: Step) -> Tensor:
        probabilities = step.student.logits(features).float().softmax(1)
        depth = resize_depth(batch.require_depth(self), probabilities.shape[2:])
        guide = self.sharpness / NEAR_INVERSE_DEPTH * depth[:, :1]
        return self.weight * edge_aware_smoothness_loss(probabilities, guide, depth[:, 1:2])
