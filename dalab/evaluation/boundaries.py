"""The boundary F-score (Perazzi et al. 2016), computed for each class as in Gated-SCNN."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ..ops import IGNORE_INDEX
from ..utils.errors import InputError
from .scores import compute_mean_percentage

DEFAULT_BOUNDARY_TOLERANCE = 0.001875  # of the diagonal: 5 pixels at 2048x1024
MAX_BOUNDARY_TOLERANCE = 0.1


def check_tolerance(tolerance: float) -> None:
    """Raise `InputError` unless `tolerance` is a valid matching distance."""
    if not 0 < tolerance <= MAX_BOUNDARY_TOLERANCE:
        raise InputError(
            f"`tolerance` must be a fraction of the image diagonal, above 0 and up to "
            f"{MAX_BOUNDARY_TOLERANCE}, not {tolerance}."
        )


def _find_boundary_points(label: np.ndarray) -> np.ndarray:
    """Return (N, 3) rows of class index, row and column: one for each class of each mixed 2x2 block."""
    padded = np.pad(label, (0, 1), mode="edge")
    corners = [label, padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]]
    rows, columns = np.nonzero((label != corners[1]) | (label != corners[2]) | (label != corners[3]))
    block_classes = np.sort([corner[rows, columns] for corner in corners], 0).astype(int)
    is_first_occurrence = np.diff(block_classes, axis=0, prepend=-1) > 0
    corner_indices, block_indices = np.nonzero(is_first_occurrence & (block_classes != IGNORE_INDEX))
    class_indices = block_classes[corner_indices, block_indices]
    return np.stack([class_indices, rows[block_indices], columns[block_indices]], 1)


def _compute_matched_fractions(
    points: np.ndarray, reference_points: np.ndarray, class_count: int, radius: int
) -> np.ndarray:
    """Return, for each class, the fraction of `points` within `radius` of a reference point of that class."""
    axis_scales = (radius + 1, 1, 1)  # puts classes over `radius` apart, so that one query serves them all
    tree = KDTree(reference_points * axis_scales, balanced_tree=False)
    distances, _ = tree.query(points * axis_scales, distance_upper_bound=radius + 1e-6)
    matched_counts = np.bincount(points[:, 0], np.isfinite(distances), class_count)
    return matched_counts / np.maximum(np.bincount(points[:, 0], minlength=class_count), 1)


def compute_boundary_f_scores(
    label: np.ndarray, prediction: np.ndarray, class_count: int, tolerance: float
) -> np.ndarray:
    """Return one frame's (class_count,) F-scores, with NaN for a class that has no boundary in either map.

    Args:
        label, prediction: (H, W) class indices. Pixels that `label` ignores are ignored in both.
        class_count: The number of classes.
        tolerance: The matching distance, as a fraction of the image diagonal.
    """
    radius = math.ceil(tolerance * math.hypot(*label.shape))
    label_points = _find_boundary_points(label)
    predicted_points = _find_boundary_points(np.where(label == IGNORE_INDEX, label, prediction))
    recall = _compute_matched_fractions(label_points, predicted_points, class_count, radius)
    precision = _compute_matched_fractions(predicted_points, label_points, class_count, radius)
    has_boundary = np.zeros(class_count, bool)
    has_boundary[label_points[:, 0]] = True
    has_boundary[predicted_points[:, 0]] = True
    return np.where(has_boundary, 2 * precision * recall / np.maximum(precision + recall, 1e-12), np.nan)


def average_boundary_f_scores(frame_scores: Sequence[np.ndarray]) -> float | None:
    """Average the results of `compute_boundary_f_scores` over frames, then over classes, in percent."""
    with np.errstate(invalid="ignore"):
        return compute_mean_percentage(np.nansum(frame_scores, 0) / np.isfinite(frame_scores).sum(0))
