"""The base class of views, which are batched augmentations on the training device."""

import math

import torch
from torch import Tensor, nn

from ..ops.masks import sample_box_mask
from ..utils.errors import InputError, check_ratio
from .batch import Batch
from .part import Part
from .step import Step


class View(Part):
    """The base class of batched augmentations on the training device. A subclass implements `forward`.

    Draw random numbers with torch on `batch.image.device`, independently for each image. A view that
    moves pixels must apply the same transform to every field of the batch. A view that reads another
    stream declares it in `get_streams`.
    """

    def forward(self, batch: Batch, step: Step) -> Batch:
        """Augment a batch.

        Args:
            batch: The output of the previous view, with `image` as (B, 3, H, W) RGB in [0, 1]. Its
                tensors are shared with other objectives and must not be modified in place.
            step: The current training step, with the other streams' batches and the step index.

        Returns:
            A new batch, such as `batch.with_image(image)`, whose `image` is still in [0, 1].
        """
        raise NotImplementedError


def apply_views(views: nn.ModuleDict, batch: Batch, step: Step) -> Batch:
    """Return `batch` after each of `views` in order."""
    for view in views.values():
        batch = view(batch, step)
    return batch


def sample_uniform(batch: Batch, low: float, high: float) -> Tensor:
    """Return (B, 1, 1, 1) uniform random values in [`low`, `high`), one for each image."""
    return batch.image.new_empty(len(batch), 1, 1, 1).uniform_(low, high)


def sample_bernoulli(batch: Batch, probability: float) -> Tensor:
    """Return (B, 1, 1, 1) booleans, one for each image, that are true with `probability`."""
    return sample_uniform(batch, 0, 1) < probability


def replace_random_images(batch: Batch, augmented_image: Tensor, probability: float) -> Batch:
    """Replace each image, with `probability`, by its counterpart in the (B, 1 or 3, H, W) tensor."""
    return batch.with_image(torch.where(sample_bernoulli(batch, probability), augmented_image, batch.image))


class BoxSampler:
    """Samples one rectangle in each image.

    Args:
        area: The range of the rectangle's area as a fraction of the image, sampled uniformly.
        aspect: The range of its aspect ratio, sampled log-uniformly.
        probability: The probability that an image has a rectangle.
    """

    def __init__(self, area: tuple[float, float], aspect: tuple[float, float], probability: float) -> None:
        check_ratio(probability=probability)
        if not 0 < area[0] <= area[1] <= 1:
            raise InputError(f"`area` must be (min, max) with 0 < min <= max <= 1, but got {area}.")
        if not 0 < aspect[0] <= aspect[1]:
            raise InputError(f"`aspect` must be (min, max) with 0 < min <= max, but got {aspect}.")
        self.area = area
        self.aspect = aspect
        self.probability = probability

    def sample_mask(self, batch: Batch) -> Tensor:
        """Return a (B, H, W) bool mask that is true inside the rectangles."""
        area = sample_uniform(batch, *self.area)
        area = area.where(sample_bernoulli(batch, self.probability), 0)
        aspect = sample_uniform(batch, math.log(self.aspect[0]), math.log(self.aspect[1])).exp()
        return sample_box_mask(batch.label.shape, area.flatten(), aspect.flatten())
