"""Regularizers: additional losses on the features of an objective's forward pass."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..models import Adapter
from ..ops import IGNORE_INDEX
from ..ops.masks import find_dominated_cells
from ..ops.probabilities import compute_edge_strength, compute_self_information, pool_to_grid, weighted_mean
from ..ops.upsampled import resize_features
from ..utils.errors import check_choice, check_ratio
from .batch import Batch
from .part import FrozenPart, Part, get_last_stage
from .step import Step


@MODELS.register_module()
class FeatureDistance(FrozenPart):
    """The thing-class ImageNet feature distance of DAFormer (Hoyer et al. 2022).

    The loss is the mean Euclidean distance between the last feature maps of the student and of a frozen
    copy of its initial encoder, over the selected cells. It is 0 if no cell is selected.

    Args:
        classes: The names of the classes to regularise.
        weight: The factor on the loss.
        min_share: A cell is selected if one of `classes` covers at least this fraction of it.
    """

    def __init__(self, classes: Sequence[str], weight: float = 0.005, min_share: float = 0.75) -> None:
        super().__init__()
        check_ratio(min_share=min_share)
        self.classes = classes
        self.weight = weight
        self.min_share = min_share

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        index_by_name = {name: index for index, name in enumerate(class_names)}
        self.class_indices = [
            check_choice(index_by_name, name, "class in FeatureDistance") for name in self.classes
        ]
        encoder = nn.Sequential(student.segmentor.backbone)
        if student.segmentor.with_neck:
            encoder.append(student.segmentor.neck)
        self.frozen = copy.deepcopy(encoder).requires_grad_(False).eval()

    def forward(self, features: Sequence[Tensor], batch: Batch, step: Step) -> Tensor:
        with torch.no_grad():
            initial_features = get_last_stage(
                self.frozen(step.student.build_inputs(batch.image, batch.depth))
            )
        distance = torch.linalg.vector_norm(features[-1].float() - initial_features.float(), dim=1)
        cell_mask = find_dominated_cells(batch.label, self.class_indices, distance.shape[1:], self.min_share)
        return self.weight * (distance * cell_mask).sum() / cell_mask.sum().clamp_min(1)


@MODELS.register_module()
class Entropy(Part):
    """Entropy minimisation: the mean of h ^ `power`, where h is the entropy normalised to [0, 1].

    Args:
        weight: The factor on the loss.
        power: 1 is MinEnt (Vu et al. 2019). FDA uses 4, which reduces the gradient on confident pixels.
        output: The student's output to regularise: 'logits' or 'auxiliary'.
    """

    def __init__(self, weight: float = 0.001, power: float = 1.0, output: str = "logits") -> None:
        super().__init__()
        self.weight = weight
        self.power = power
        self.output = output

    def forward(self, features: Any, batch: Batch, step: Step) -> Tensor:
        entropy = compute_self_information(step.student.compute_output(features, self.output)).sum(
            1, keepdim=True
        )
        return self.weight * weighted_mean((entropy.square() + 1e-8) ** (self.power / 2), batch.weight)


@MODELS.register_module()
class EdgeConsistency(Part):
    """Aligns the predicted class boundaries with an `EdgeStreamHead`'s edges (after Chen et al. 2021).

    The loss is the mean absolute difference of the two maps. The classes are sampled with a
    straight-through Gumbel softmax. The edges are the target, so they receive no gradient.

    Args:
        weight: The factor on the loss.
        threshold: The mean is over the cells where either map is greater than this.
    """

    def __init__(self, weight: float = 1.0, threshold: float = 0.5) -> None:
        super().__init__()
        check_ratio(threshold=threshold)
        self.weight = weight
        self.threshold = threshold

    def forward(self, features: Any, batch: Batch, step: Step) -> Tensor:
        one_hot_classes = F.gumbel_softmax(step.student.logits(features).float(), hard=True, dim=1)
        boundaries = compute_edge_strength(one_hot_classes)
        edge_logits = step.student.compute_output(features, "edges").detach().float()
        edges = resize_features(edge_logits, boundaries.shape[2:], step.student.align_corners).sigmoid()
        edge_mask = torch.maximum(boundaries, edges) > self.threshold
        cell_weight = edge_mask * pool_to_grid(batch.weight, edges.shape[2:])
        return self.weight * weighted_mean((boundaries - edges).abs(), cell_weight[:, 0])


@MODELS.register_module()
class Overlap(Part):
    """Soft Dice loss over the whole batch, averaged over the classes that occur in its labels.

    A small class thus has the same weight as a large one, as in mIoU. The prediction is evaluated at half
    of the image's resolution.

    Args:
        weight: The factor on the loss.
        on_pseudo_labels: Include pseudo-labelled pixels.
    """

    def __init__(self, weight: float = 1.0, on_pseudo_labels: bool = True) -> None:
        super().__init__()
        self.weight = weight
        self.on_pseudo_labels = on_pseudo_labels

    def forward(self, features: Any, batch: Batch, step: Step) -> Tensor:
        logits = step.student.logits(features).float().contiguous()
        grid_size = [side // 2 for side in batch.label.shape[1:]]
        probabilities = resize_features(logits, grid_size, step.student.align_corners).softmax(1)

        def group_into_cells(maps: Tensor) -> Tensor:
            """Convert (B, H, W) to (B, 4, H // 2, W // 2): the four pixels of each cell."""
            return F.pixel_unshuffle(maps[:, None, : 2 * grid_size[0], : 2 * grid_size[1]], 2)

        label = group_into_cells(batch.label)
        weight = group_into_cells(batch.weight if self.on_pseudo_labels else batch.get_ground_truth_weight())
        valid_mask = label != IGNORE_INDEX
        class_indices = (label * valid_mask).long()
        target = torch.zeros_like(probabilities).scatter_add_(1, class_indices, weight * valid_mask)

        intersection = (probabilities * target).sum((0, 2, 3))
        target_area = target.sum((0, 2, 3))
        predicted_area = (probabilities * target.sum(1, keepdim=True)).sum((0, 2, 3))
        class_losses = 1 - 2 * intersection / (predicted_area + target_area + 1)
        present_mask = target_area > 0
        return self.weight * (class_losses * present_mask).sum() / present_mask.sum().clamp_min(1)
