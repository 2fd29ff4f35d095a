"""Checking that a label has the orientation of its photograph."""

from pathlib import Path

import cv2
import numpy as np

from ..utils.errors import InputError
from .images import read_exif_orientation, rescale_image
from .label_sources import LabelRecord

COMPARISON_SCALE = (512, 512)
MIN_ALIGNMENT_GAIN = 1.15
# From upright pixels back to stored ones: whether to transpose, then the step along rows and columns.
_INVERSE_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, -1, 1),
    7: (True, -1, -1),
    8: (True, 1, -1),
}


def _measure_edge_alignment(image: np.ndarray, label: np.ndarray) -> float:
    """Return the mean colour gradient of `image` on the class boundaries of `label`."""
    kernel = np.ones((3, 3), np.uint8)
    gradient = cv2.morphologyEx(np.ascontiguousarray(image), cv2.MORPH_GRADIENT, kernel)
    is_boundary = cv2.morphologyEx(label, cv2.MORPH_GRADIENT, kernel) > 0
    return float(gradient[is_boundary].mean()) if is_boundary.any() else 0.0


def check_label_orientation(
    image_path: Path, image: np.ndarray, record: LabelRecord, label: np.ndarray
) -> None:
    """Raise `InputError` unless the label of `record` and its image agree on which way is up.

    A label without an EXIF orientation is taken to be upright, as labelling tools draw it. But a script may
    have drawn it on the stored pixels. Where the size cannot reveal that, the class boundaries must.

    Args:
        image, label: The upright (H, W, 3) pixels and (H, W) class indices.
    """
    image_orientation = read_exif_orientation(image_path)
    label_orientation = read_exif_orientation(record.path) if record.has_own_size else 1
    if label_orientation == image_orientation:
        return
    difference = (
        f"{image_path} has the EXIF orientation {image_orientation}, "
        f"but {record.title} has {label_orientation}"
    )
    advice = "Save both files upright, or give them the same orientation."
    if label_orientation != 1:
        raise InputError(f"{difference}. {advice}")
    is_transposed, row_step, column_step = _INVERSE_ORIENTATIONS[image_orientation]
    if is_transposed and label.shape[0] != label.shape[1]:
        return
    upright = rescale_image(image, COMPARISON_SCALE) if max(label.shape) > max(COMPARISON_SCALE) else image
    small_label = cv2.resize(label, upright.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    stored = (upright.swapaxes(0, 1) if is_transposed else upright)[::row_step, ::column_step]
    upright_alignment = _measure_edge_alignment(upright, small_label)
    if _measure_edge_alignment(stored, small_label) > MIN_ALIGNMENT_GAIN * upright_alignment:
        raise InputError(
            f"{difference}, and its outlines fit the image as stored, not as displayed. {advice}"
        )
