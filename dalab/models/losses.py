"""Boundary-sensitive segmentation losses, with the call signature of MMSegmentation's losses."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.logging import MessageHub
from mmseg.models.losses.utils import weight_reduce_loss
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..ops import IGNORE_INDEX
from ..ops.masks import unfold_labels
from ..ops.pixel_losses import LossKernel, compute_pixel_losses, focal_cross_entropy, relaxed_cross_entropy
from ..ops.precision import autocast
from ..ops.upsampled import upsampled_loss
from ..utils.errors import InputError, check_choice, check_count


class PixelLoss(nn.Module):
    """Base class of losses that apply a `kernel` to targets and weights derived from the label.

    A subclass sets `kernel` and implements `build_targets`. The options are those of `CrossEntropyLoss`.

    Args:
        loss_name: The key under which the loss is logged.
        avg_non_ignore: Average over the labelled pixels only, and not over all pixels.
        loss_weight: The factor of the loss.
        class_weight: One weight for each class.
        reduction: 'mean', 'sum' or 'none'.
        use_sigmoid: Must be False. It is accepted because a config that overrides `type` inherits it.
    """

    kernel: LossKernel
    class_weight: Tensor | None

    def __init__(
        self,
        loss_name: str,
        avg_non_ignore: bool,
        loss_weight: float = 1.0,
        class_weight: Sequence[float] | None = None,
        reduction: str = "mean",
        use_sigmoid: bool = False,
    ) -> None:
        super().__init__()
        check_choice(dict.fromkeys(["mean", "sum", "none"]), reduction, "reduction")
        if use_sigmoid:
            raise InputError(
                f"{type(self).__name__} uses a softmax, so `use_sigmoid` must be False, not {use_sigmoid}."
            )
        self.loss_name = loss_name
        self.loss_weight = loss_weight
        self.avg_non_ignore = avg_non_ignore
        self.reduction = reduction
        weights = None if class_weight is None else torch.tensor(class_weight, dtype=torch.float32)
        self.register_buffer("class_weight", weights, persistent=False)

    def build_targets(self, label: Tensor, step: Tensor | int) -> tuple[Tensor, Tensor | float]:
        """Derive the kernel's targets from a label.

        Args:
            label: (B, H, W) signed class indices, with -1 for ignored pixels.
            step: The training step.

        Returns:
            (B, K, H, W) class indices, each pixel's own first, and (B, H, W) or scalar pixel weights.
        """
        raise NotImplementedError

    def _prepare_inputs(
        self, logits: Tensor, label: Tensor, ignore_index: int, step: Tensor | int
    ) -> tuple[Tensor, Tensor, Tensor | int]:
        """Return the targets, the pixel weights, and the denominator of the mean."""
        class_count = logits.shape[1]
        if class_count < 2:
            raise InputError(
                f"{type(self).__name__} requires one output for each class, "
                f"but the head's `out_channels` is {class_count}."
            )
        valid_mask = label != ignore_index
        dtype = torch.int8 if class_count < 127 else torch.int16  # a 3x3 window stores nine labels per pixel
        signed_label = (label.to(dtype) + 1) * valid_mask - 1
        targets, target_weight = self.build_targets(signed_label, step)
        targets.clamp_min_(0)
        weight = valid_mask.float()
        if self.class_weight is not None:
            if len(self.class_weight) != class_count:
                raise InputError(
                    f"`class_weight` has {len(self.class_weight)} values for {class_count} classes."
                )
            weight *= self.class_weight.to(label.device)[targets[:, 0].long()]
        denominator: Tensor | int = label.numel()
        if self.avg_non_ignore or self.class_weight is not None:  # as in `CrossEntropyLoss`
            denominator = weight.sum().clamp_min(1e-12)
        return targets, weight * target_weight, denominator

    def forward(
        self,
        cls_score: Tensor,
        label: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
        ignore_index: int = IGNORE_INDEX,
        **kwargs: object,
    ) -> Tensor:
        """Compute the loss of (B, C, H, W) logits `cls_score`, given (B, H, W) `label` and `weight`."""
        step = MessageHub.get_current_instance().get_info("iter", 0)
        targets, target_weight, denominator = self._prepare_inputs(cls_score, label, ignore_index, step)
        with autocast(torch.float32, cls_score.device):
            losses = compute_pixel_losses(self.kernel, cls_score, targets) * target_weight
        reduction = reduction_override or self.reduction
        if reduction == "mean" and avg_factor is None:
            return self.loss_weight * weight_reduce_loss(losses, weight, "sum") / denominator
        return self.loss_weight * weight_reduce_loss(losses, weight, reduction, avg_factor)

    def compute_upsampled_loss(
        self, logits: Tensor, label: Tensor, weight: Tensor, align_corners: bool, step: Tensor | int
    ) -> Tensor:
        """Compute the mean loss of low-resolution logits, fused with their bilinear upsampling.

        Args:
            logits: (B, C, h, w) logits.
            label: (B, H, W) class indices.
            weight: (B, H, W) pixel weights.
            align_corners: As in `F.interpolate`.
            step: The training step.
        """
        targets, target_weight, denominator = self._prepare_inputs(logits, label, IGNORE_INDEX, step)
        total = upsampled_loss(self.kernel, logits, targets, weight * target_weight, align_corners)
        return self.loss_weight * total / denominator


@MODELS.register_module()
class BoundaryRelaxationLoss(PixelLoss):
    """Boundary label relaxation (Zhu et al. 2019): -log of the summed probability of all nearby classes.

    Args:
        radius: The radius of the window of nearby pixels, from 1 to 4. 1 is the paper's 3x3 window.
        strict_classes: Indices of classes, such as thin ones, whose pixels are not relaxed.
        until_step: The step from which the loss is plain cross-entropy. None relaxes throughout.
        loss_name: The key under which the loss is logged.
        avg_non_ignore: Average over the labelled pixels only.
        **options: `loss_weight`, `class_weight` and `reduction`, as in `CrossEntropyLoss`.
    """

    def __init__(
        self,
        radius: int = 1,
        strict_classes: Sequence[int] = (),
        until_step: int | None = None,
        loss_name: str = "loss_relaxed",
        avg_non_ignore: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(loss_name, avg_non_ignore, **options)
        check_count(1, 4, radius=radius)
        check_count(0, until_step=until_step or 0)
        for class_index in strict_classes:
            check_count(0, strict_classes=class_index)
        self.kernel = relaxed_cross_entropy
        self.radius = radius
        self.strict_classes = strict_classes
        self.until_step = until_step

    def build_targets(self, label: Tensor, step: Tensor | int) -> tuple[Tensor, float]:
        window = unfold_labels(label, self.radius)
        if self.strict_classes or self.until_step is not None:
            # Masking by multiplication does not read `step` on the host, and is faster than `where`.
            relaxation_mask = torch.ones_like(label)
            if self.until_step is not None:
                relaxation_mask *= step < self.until_step
            for class_index in self.strict_classes:
                relaxation_mask *= label != class_index
            window.sub_(label[:, None]).mul_(relaxation_mask[:, None]).add_(label[:, None])
        return window, 1.0


def _compute_boundary_distance(label: np.ndarray) -> np.ndarray:
    """Return each pixel's Euclidean distance to the nearest different value, or a huge number if none."""
    distance = np.zeros(label.shape, np.float32)
    for value in np.flatnonzero(np.bincount(label.ravel())):
        mask = (label == value).view(np.uint8)
        left, top, width, height = cv2.boundingRect(mask)
        box = np.s_[max(0, top - 1) : top + height + 1, max(0, left - 1) : left + width + 1]
        distance[box] += cv2.distanceTransform(mask[box], cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return distance


@MODELS.register_module()
class BoundaryAwareLoss(PixelLoss):
    """Focal cross-entropy, weighted by the distance to a boundary (SwiftNet, Orsic and Segvic 2021).

    Args:
        distances: Ascending upper limits of the distance bands, in pixels.
        weights: The weight of each band, followed by that of the pixels beyond the last limit.
        gamma: The focal factor is exp(gamma (1 - p)), where p is the probability of the true class.
        loss_name: The key under which the loss is logged.
        avg_non_ignore: Average over the labelled pixels only.
        **options: `loss_weight`, `class_weight` and `reduction`, as in `CrossEntropyLoss`.
    """

    def __init__(
        self,
        distances: Sequence[float] = (16, 64, 128),
        weights: Sequence[float] = (8, 4, 2, 1),
        gamma: float = 0.5,
        loss_name: str = "loss_boundary_aware",
        avg_non_ignore: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(loss_name, avg_non_ignore, **options)
        if list(distances) != sorted(distances):
            raise InputError(f"`distances` must be in ascending order, not {distances}.")
        if len(weights) != len(distances) + 1:
            raise InputError(f"`weights` {weights} must have one value more than `distances` {distances}.")
        self.kernel = partial(focal_cross_entropy, gamma=gamma)
        self.distances = distances
        self.weights = np.array(weights, np.float32)

    def build_targets(self, label: Tensor, step: Tensor | int) -> tuple[Tensor, Tensor]:
        # The exact distance transform runs on the host, so this loss synchronises with a GPU.
        host_labels = (label + 1).cpu().numpy()
        distance = np.stack([_compute_boundary_distance(host_label) for host_label in host_labels])
        band_indices = sum((distance >= limit - 1e-3).view(np.uint8) for limit in self.distances)
        return label[:, None], torch.as_tensor(self.weights[band_indices], device=label.device)
