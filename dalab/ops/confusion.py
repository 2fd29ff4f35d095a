"""Exact histograms and confusion matrices."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from . import IGNORE_INDEX

MAX_EXACT_COUNT = 2**24  # OpenCV returns counts as float32, which is exact up to this value


def count_values(maps: Sequence[np.ndarray], bins: int = 256) -> np.ndarray:
    """Compute the joint histogram of uint8 arrays, several times faster than `bincount`.

    Args:
        maps: Arrays of equal size.
        bins: The bin count of each axis. Larger values are not counted.

    Returns:
        int64 counts, with one axis for each of `maps`.
    """
    rows = [values.reshape(1, -1) for values in maps]
    histogram = np.zeros([bins] * len(maps), np.int64)
    for start in range(0, rows[0].size, MAX_EXACT_COUNT):
        chunks = [row[:, start : start + MAX_EXACT_COUNT] for row in rows]
        counts = cv2.calcHist(chunks, list(range(len(maps))), None, histogram.shape, [0, bins] * len(maps))
        histogram += counts.reshape(histogram.shape).astype(np.int64)
    return histogram


def compute_confusion_matrix(label: Tensor, prediction: Tensor, class_count: int) -> np.ndarray:
    """Count pixels by label and prediction. Pixels whose label is `IGNORE_INDEX` are excluded.

    Args:
        label: Class indices of any shape.
        prediction: Class indices of the same shape, on the same device.
        class_count: The number of classes C.

    Returns:
        (C, C + 1) int64 matrix on the host, indexed by label, then prediction. The last column counts
        pixels predicted as `IGNORE_INDEX`, which are false negatives.

    Raises:
        ValueError: The shapes differ, or a value is neither a class index nor `IGNORE_INDEX`.
    """
    if label.shape != prediction.shape:
        raise ValueError(
            f"`label` has shape {tuple(label.shape)}, but `prediction` has shape {tuple(prediction.shape)}."
        )
    for name, values in (("label", label), ("prediction", prediction)):
        if values.dtype != torch.uint8 and (values.min() < 0 or values.max() > IGNORE_INDEX):
            raise ValueError(
                f"Class ids must be from 0 to {IGNORE_INDEX}, "
                f"but `{name}` ranges from {values.min().item()} to {values.max().item()}."
            )
    # A small histogram fits a GPU's shared memory. Adding 1 wraps `IGNORE_INDEX` around to bin 0, and
    # invalid values fall into the last bin, which is dropped.
    bins = class_count + 2
    if label.is_cpu:
        shifted = [values.byte().numpy() + np.uint8(1) for values in (label, prediction)]
        counts = count_values(shifted, bins - 1)
    else:
        rows = label.byte().add(1).clamp_(max=bins - 1)
        columns = prediction.byte().add(1).clamp_(max=bins - 1)
        flat_counts = torch.bincount(rows.int().mul_(bins).add_(columns).flatten(), minlength=bins * bins)
        counts = flat_counts.cpu().numpy().reshape(bins, bins)[:-1, :-1]
    invalid_count = label.numel() - counts.sum()
    if invalid_count:
        raise ValueError(
            f"Class ids must be below {class_count}, or {IGNORE_INDEX} for ignore, "
            f"but {invalid_count} pixels of `label` or `prediction` have another value."
        )
    return counts[1:, [*range(1, class_count + 1), 0]]
