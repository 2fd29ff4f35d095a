"""Knowledge distillation from a teacher's logits and features."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from ..ops.precision import autocast
from ..ops.probabilities import pool_to_grid, weighted_mean
from ..ops.upsampled import resize_features
from ..utils.errors import InputError
from .batch import Batch
from .objectives import Objective
from .part import get_last_stage
from .step import Step

MAX_GRID_SIDE = 24  # limits the pair-wise loss, whose cost is quadratic in the number of cells


def pixel_wise_loss(student_logits: Tensor, teacher_logits: Tensor, weight: Tensor) -> Tensor:
    """Return the mean KL(teacher || student) of each pixel's class distribution (Liu et al. 2019).

    Args:
        student_logits: (B, C, h, w).
        teacher_logits: (B, C, h, w).
        weight: (B, H, W) pixel weights.
    """
    divergence = F.kl_div(
        student_logits.log_softmax(1), teacher_logits.log_softmax(1), reduction="none", log_target=True
    )
    return weighted_mean(divergence.sum(1, keepdim=True), weight)


def channel_wise_loss(student_logits: Tensor, teacher_logits: Tensor, weight: Tensor) -> Tensor:
    """Return the mean KL(teacher || student) of each class's spatial distribution (Shu et al. 2021).

    Args:
        student_logits: (B, C, h, w).
        teacher_logits: (B, C, h, w).
        weight: (B, H, W) pixel weights. Cells of weight 0 are excluded from the distributions.
    """
    padding_mask = pool_to_grid(weight, student_logits.shape[2:]) == 0
    student_distribution = student_logits.masked_fill(padding_mask, -1e4).flatten(2).log_softmax(2)
    teacher_distribution = teacher_logits.masked_fill(padding_mask, -1e4).flatten(2).log_softmax(2)
    divergence = F.kl_div(student_distribution, teacher_distribution, reduction="none", log_target=True)
    return divergence.sum(2).mean()


def pair_wise_loss(student_features: Tensor, teacher_features: Tensor, weight: Tensor) -> Tensor:
    """Return the mean squared error of the cosine similarities of all pairs of cells (Liu et al. 2019).

    A cell covers 2x2 student features, or more if the grid would exceed `MAX_GRID_SIDE`.

    Args:
        student_features: (B, D, h, w).
        teacher_features: (B, D', h', w').
        weight: (B, H, W) pixel weights.
    """
    row_count, column_count = (min(MAX_GRID_SIDE, math.ceil(side / 2)) for side in student_features.shape[2:])
    grid_size = (row_count, column_count)
    student_cells = F.normalize(F.adaptive_avg_pool2d(student_features.float(), grid_size).flatten(2))
    teacher_cells = F.normalize(F.adaptive_avg_pool2d(teacher_features.float(), grid_size).flatten(2))
    cell_weight = pool_to_grid(weight, grid_size).flatten(2)
    pair_weight = cell_weight.mT * cell_weight
    difference = student_cells.mT @ student_cells - teacher_cells.mT @ teacher_cells
    return (pair_weight * difference.square()).sum() / pair_weight.sum().clamp_min(1e-6)


@MODELS.register_module()
class Distillation(Objective):
    """Knowledge distillation: the student matches the teacher on the same augmented batch.

    On a labelled stream, the supervised losses of the student's heads are added in the same pass.

    Args:
        *args: The arguments of `Objective`.
        pixel: The weight of the pixel-wise KL divergence.
        channel: The weight of the channel-wise KL divergence.
        pair: The weight of the pair-wise similarity loss on the last feature maps of both models.
        temperature: Both models' logits are divided by it, and the KL divergences multiplied by its square.
        **options: The options of `Objective`.
    """

    def __init__(
        self,
        *args: Any,
        pixel: float = 1.0,
        channel: float = 0.0,
        pair: float = 0.0,
        temperature: float = 1.0,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        if min(pixel, channel, pair) < 0 or max(pixel, channel, pair) == 0:
            raise InputError(
                "`pixel`, `channel` and `pair` must be non-negative and at least one must be positive, "
                f"but got {pixel}, {channel} and {pair}."
            )
        if temperature <= 0:
            raise InputError(f"`temperature` must be positive, but got {temperature}.")
        self.logit_losses = {
            "loss_pixel": (pixel, pixel_wise_loss),
            "loss_channel": (channel, channel_wise_loss),
        }
        self.pair = pair
        self.temperature = temperature

    def get_pseudo_label_streams(self) -> set[str]:
        return set()

    def losses(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        if step.teacher is None:
            raise InputError("Distillation needs a `learner.teacher`, such as a TrainedTeacher.")
        with torch.no_grad():
            teacher_features = step.teacher.extract_features(batch.image, batch.depth)
            teacher_logits = step.teacher.logits(teacher_features).float()
        logits = step.student.logits(features)
        step.add_visualization(self.get_title(), batch, logits)
        losses = {}
        if self.stream not in step.unlabelled_streams:
            losses = step.student.compute_losses(features, batch.label, batch.weight, step.index)
        with autocast(torch.float32, logits.device):
            teacher_logits = resize_features(teacher_logits, logits.shape[2:], step.teacher.align_corners)
            for name, (loss_weight, compute_loss) in self.logit_losses.items():
                if loss_weight:
                    loss = compute_loss(
                        logits.float() / self.temperature, teacher_logits / self.temperature, batch.weight
                    )
                    losses[name] = loss_weight * self.temperature**2 * loss
            if self.pair:
                last_stage = get_last_stage(teacher_features)
                losses["loss_pair"] = self.pair * pair_wise_loss(features[-1], last_stage, batch.weight)
        return losses
