"""Views that counter class imbalance. They change only the pixel weights."""

from dataclasses import replace

import torch
from mmseg.registry import MODELS
from torch import Tensor

from ..models import Adapter
from ..ops.masks import gather_by_class, sum_by_class
from ..utils.errors import check_ratio
from .batch import Batch
from .step import Step
from .views import View


class ClassWeights(View):
    """Multiplies each pixel weight by a class weight, normalised to preserve the batch's total weight.

    Attributes:
        running: (C,) buffer with the running statistic from which a subclass computes the class weights.
        initial_value: The initial value of `running`.
        on_pseudo_labels: Whether pseudo-labelled pixels are counted and reweighted.
    """

    running: Tensor
    initial_value = 0.0
    on_pseudo_labels = True

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        self.register_buffer("running", torch.full([len(class_names)], self.initial_value))

    def statistics(self) -> list[Tensor]:
        return [self.running]

    def compute_class_weights(self, pixel_counts: Tensor) -> Tensor:
        """Update `running` and return (C,) weights, given the (C,) mean pixel counts per image."""
        raise NotImplementedError

    def forward(self, batch: Batch, step: Step) -> Batch:
        selected_weight = batch.weight if self.on_pseudo_labels else batch.get_ground_truth_weight()
        pixel_counts = sum_by_class(batch.label, selected_weight, len(self.running)).mean(0)
        class_weights = self.compute_class_weights(pixel_counts)
        weighted_total = (class_weights * pixel_counts).sum().clamp_min(1e-12)
        class_weights = class_weights * pixel_counts.sum() / weighted_total
        balanced_weight = selected_weight * gather_by_class(class_weights, batch.label)
        return replace(batch, weight=batch.weight - selected_weight + balanced_weight)


@MODELS.register_module()
class SmallClassWeights(ClassWeights):
    """The class weights of SE-GAN, which favour small classes and classes that are often absent.

    Args:
        pixels: A class is small if it has fewer pixels than this per image in the batch.
        boost: The factor for a small class. A second factor, from 1 to `boost`, increases with the running
            fraction of batches in which the class is absent.
    """

    initial_value = 1.0

    def __init__(self, pixels: int = 4096, boost: float = 7.0) -> None:
        super().__init__()
        self.pixels = pixels
        self.boost = boost

    def compute_class_weights(self, pixel_counts: Tensor) -> Tensor:
        self.running.lerp_(torch.where(pixel_counts > 0, 1.0, self.boost), 0.1)
        return self.running * torch.where(pixel_counts < self.pixels, self.boost, 1.0)


@MODELS.register_module()
class BalancedWeights(ClassWeights):
    """Inverse-frequency class weights, from the running class frequencies of the batches.

    On pseudo-labels, the weights make the teacher predict rare classes more often over time. That speeds
    up a short run, but in a long run a rare class can replace a common one.

    Args:
        power: The weight of a class is frequency ^ -`power`.
        on_pseudo_labels: Also count and reweight pseudo-labelled pixels.
    """

    def __init__(self, power: float = 0.3, on_pseudo_labels: bool = True) -> None:
        super().__init__()
        check_ratio(power=power)
        self.power = power
        self.on_pseudo_labels = on_pseudo_labels

    def compute_class_weights(self, pixel_counts: Tensor) -> Tensor:
        self.running.lerp_(pixel_counts, 0.02)
        frequencies = self.running / self.running.sum().clamp_min(1e-12)
        # The offset bounds the weight of a class whose frequency is close to 0.
        return (frequencies + 1e-3) ** -self.power
