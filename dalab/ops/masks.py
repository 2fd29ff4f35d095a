"""Masks and per-class reductions of (B, H, W) label maps, computed on the device."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from . import IGNORE_INDEX


def sample_class_mask(label: Tensor, round_up: bool = True) -> Tensor:
    """Sample a ClassMix mask: the pixels of a random half of the classes present in each image.

    Args:
        label: (B, H, W) class indices. `IGNORE_INDEX` is never selected.
        round_up: Whether half of an odd class count is rounded up.

    Returns:
        (B, H, W) boolean mask.
    """
    flat_label = label.flatten(1).long()
    present = torch.zeros(len(label), IGNORE_INDEX + 1, device=label.device).scatter_(1, flat_label, 1.0)
    present[:, IGNORE_INDEX].zero_()
    # Absent classes sort last, so the lowest ranks are a random permutation of the present ones.
    rank = (torch.rand_like(present) - 2 * present).argsort(1).argsort(1)
    selected_count = (present.sum(1, keepdim=True) + (1 if round_up else 0)) // 2
    return (rank < selected_count).gather(1, flat_label).view_as(label)


def sample_patch_mask(shape: Sequence[int], patch_size: int, ratio: float, device: torch.device) -> Tensor:
    """Sample a boolean mask in which each square patch is set with probability `ratio`.

    Args:
        shape: (B, H, W) of the mask.
        patch_size: The side of a patch, in pixels.
        ratio: The probability that a patch is set.
        device: The device of the mask.
    """
    batch_size, height, width = shape
    patches = torch.rand(batch_size, -(-height // patch_size), -(-width // patch_size), device=device) < ratio
    return patches.repeat_interleave(patch_size, 1).repeat_interleave(patch_size, 2)[:, :height, :width]


def _sample_interval_mask(length: int, fraction: Tensor) -> Tensor:
    """Sample a (B, `length`) mask of one interval that covers the (B,) `fraction` of an axis."""
    interval_length = (length * fraction[:, None]).round()
    start = (torch.rand_like(interval_length) * (length - interval_length + 1)).floor()
    indices = torch.arange(length, device=fraction.device)
    return (indices >= start) & (indices < start + interval_length)


def sample_box_mask(shape: Sequence[int], area: Tensor, aspect: Tensor) -> Tensor:
    """Sample a CutMix mask: one box at a random position inside each image.

    Args:
        shape: (B, H, W) of the boolean mask.
        area: (B,) fraction of the image that the box covers.
        aspect: (B,) height over width of the box, both relative to the image's. The aspect ratio of a
            box that would not fit is clamped, so that the box keeps its area.
    """
    height_fraction = (area * aspect).sqrt().clamp(area, torch.ones_like(area))
    width_fraction = area / height_fraction.clamp_min(1e-12)
    row_mask = _sample_interval_mask(shape[1], height_fraction)
    column_mask = _sample_interval_mask(shape[2], width_fraction)
    return row_mask[:, :, None] & column_mask[:, None]


def sum_by_class(label: Tensor, values: Tensor, class_count: int) -> Tensor:
    """Return the (B, `class_count`) sums of (B, H, W) `values` over each class of the (B, H, W) `label`."""
    # One accumulator per row avoids contention between a GPU's atomic additions.
    row_sums = values.new_zeros(*label.shape[:2], class_count + 1)
    return row_sums.scatter_add_(2, label.long().clamp_max(class_count), values).sum(1)[:, :class_count]


def gather_by_class(table: Tensor, label: Tensor) -> Tensor:
    """Look up each pixel of `label` in the (C,) `table`. Ignored pixels get 0."""
    return F.pad(table, (0, IGNORE_INDEX + 1 - len(table))).take(label.long())


def find_dominated_cells(
    label: Tensor, class_indices: Sequence[int], size: Sequence[int], min_ratio: float
) -> Tensor:
    """Find the cells of a coarse grid that are mostly covered by a single class.

    Args:
        label: (B, H, W) class indices.
        class_indices: The classes to consider.
        size: (h, w) of the grid.
        min_ratio: The minimum fraction of a cell that one of the classes must cover.

    Returns:
        (B, h, w) boolean mask.
    """
    class_masks = torch.stack([label == index for index in class_indices], 1).float()
    return F.adaptive_avg_pool2d(class_masks, (size[0], size[1])).amax(1) >= min_ratio


def compute_boundary_mask(label: Tensor, radius: int) -> Tensor:
    """Return the (B, H, W) mask of pixels within `radius` of two classes. Ignored pixels are no class."""
    valid_mask = (label != IGNORE_INDEX)[:, None]
    values = label[:, None].float()
    maximum = F.max_pool2d(values.where(valid_mask, -1), 2 * radius + 1, 1, radius)
    minimum = -F.max_pool2d(-values, 2 * radius + 1, 1, radius)
    return (maximum > minimum)[:, 0]


def unfold_labels(label: Tensor, radius: int) -> Tensor:
    """Gather the labels of the square window around each pixel.

    Args:
        label: (B, H, W) signed class indices, with -1 for ignored pixels.
        radius: The window's side is 2 * `radius` + 1.

    Returns:
        (B, K, H, W) labels, the centre first. The centre's label replaces neighbours that are ignored
        or outside the map.
    """
    height, width = label.shape[1:]
    padded = F.pad(label, (radius,) * 4, value=-1)
    offsets = sorted(range(2 * radius + 1), key=lambda offset: offset != radius)
    window = torch.stack([padded[:, y : y + height, x : x + width] for y in offsets for x in offsets], 1)
    # On a CPU, arithmetic on small integers is many times faster than `where`.
    return window.sub_(window.clamp_max(0).mul_(label[:, None] + 1))
