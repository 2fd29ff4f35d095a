"""Labelers, which convert the teacher's output to pseudo-labels and pixel weights."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from ..models import Adapter, AttentionNeck
from ..ops import IGNORE_INDEX
from ..ops.upsampled import compute_upsampled_confidence
from ..utils.errors import InputError, check_ratio
from .batch import Batch
from .part import Part, build_optional_part, build_parts
from .step import Step
from .views import apply_views


@MODELS.register_module()
class ArgmaxLabeler(Part):
    """Pseudo-labels each valid pixel with the teacher's most probable class.

    Args:
        weighting: The confidence weighting, such as `ConfidentShare`. With None, all weights stay 1.
        views: Named augmentations of the teacher's input. They must not move pixels.
    """

    def __init__(
        self, weighting: Mapping[str, Any] | None = None, views: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.weighting = build_optional_part(weighting, "weighting")
        self.views = build_parts(views, "views")

    def forward(self, teacher: Adapter, batch: Batch, step: Step) -> Batch:
        """Return `batch` with the pseudo-labels, their weights and the teacher's logits."""
        image = apply_views(self.views, batch, step).image
        features = teacher.extract_features(image, batch.depth, batch.tokens, batch.past)
        return self.label_batch(teacher, features, batch)

    def compute_logits(self, teacher: Adapter, features: Any, batch: Batch) -> Tensor:
        """Return the (B, C, h, w) logits for the pseudo-labels, given the teacher's features of `batch`."""
        return teacher.logits(features)

    def label_batch(self, teacher: Adapter, features: Any, batch: Batch) -> Batch:
        """Return `batch` with `label`, `weight` and `logits` computed from the teacher's features."""
        logits = self.compute_logits(teacher, features, batch)
        confidence, label = compute_upsampled_confidence(logits, batch.image.shape[2:], teacher.align_corners)
        batch = replace(batch, label=label.where(batch.weight > 0, IGNORE_INDEX), logits=logits)
        if self.weighting is None:
            return batch
        return replace(batch, weight=self.weighting(confidence, batch))


@MODELS.register_module()
class AttentionLabeler(ArgmaxLabeler):
    """Masks the pseudo-labels with the teacher's attention map (SEANet, Xu et al. 2019).

    The weights are scaled so that a loss is the mean over the selected pixels. The student needs an
    `AttentionNeck`.

    Args:
        threshold: A pixel is selected if its attention is greater than this.
        **options: `weighting` and `views`, as in `ArgmaxLabeler`.
    """

    def __init__(self, threshold: float = 0.1, **options: Any) -> None:
        super().__init__(**options)
        check_ratio(threshold=threshold)
        self.threshold = threshold

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        if not (student.segmentor.with_neck and isinstance(student.segmentor.neck, AttentionNeck)):
            raise InputError("AttentionLabeler needs a `model.neck` of type AttentionNeck.")

    def label_batch(self, teacher: Adapter, features: Any, batch: Batch) -> Batch:
        batch = super().label_batch(teacher, features, batch)
        attention = F.interpolate(features[-1].float(), batch.label.shape[1:], mode="nearest-exact")[:, 0]
        attention_mask = attention > self.threshold
        selected_ratio = (attention_mask & (batch.label != IGNORE_INDEX)).float().mean()
        return replace(batch, weight=batch.weight * attention_mask / selected_ratio.clamp_min(1e-9))


@MODELS.register_module()
class MirrorLabeler(ArgmaxLabeler):
    """Pseudo-labels from the mean of the teacher's probabilities on the image and its horizontal flip."""

    def compute_logits(self, teacher: Adapter, features: Any, batch: Batch) -> Tensor:
        logits = teacher.logits(features)
        flipped_depth = None if batch.depth is None else batch.depth.flip(3)
        flipped_logits = teacher.logits(teacher.extract_features(batch.image.flip(3), flipped_depth)).flip(3)
        return logits.float().log_softmax(1).logaddexp(flipped_logits.float().log_softmax(1))
