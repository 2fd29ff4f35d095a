"""A keyframe's local colour model of each class."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from ..ops import IGNORE_INDEX

GRID_SIZE = 12  # cells along the frame's longer side
COLOUR_BIN_COUNT = 108
PRIOR_PIXEL_COUNT = 20  # a class with few pixels in a cell has a low likelihood for every colour
# A colour's bin is the sum of these tables over its Lab channels: 12 lightness levels, with finer steps in
# the dark, and each chroma axis as negative, neutral or positive.
_BYTE_VALUES = np.arange(256)
_COLOUR_BIN_TABLES = np.dstack(
    [
        9 * (12 * np.sqrt(_BYTE_VALUES / 256)).astype(int),
        3 * np.digitize(_BYTE_VALUES, [124, 133]),
        np.digitize(_BYTE_VALUES, [122, 132]),
    ]
).astype(np.uint8)


def quantize_colours(image: np.ndarray) -> np.ndarray:
    """Return the (H, W) uint8 colour bins, below `COLOUR_BIN_COUNT`, of an (H, W, 3) RGB image."""
    lab_image = cv2.cvtColor(cv2.GaussianBlur(image, (3, 3), 0.5), cv2.COLOR_RGB2LAB)
    return cv2.transform(cv2.LUT(lab_image, _COLOUR_BIN_TABLES), np.ones((1, 3)))


class AppearanceModel:
    """Colour histograms of each class on a coarse grid.

    Args:
        image: (H, W, 3) uint8 RGB.
        label: (H, W) uint8 class indices.
    """

    def __init__(self, image: np.ndarray, label: np.ndarray) -> None:
        self.shape = label.shape
        self.cell_size = -(-max(label.shape) // GRID_SIZE)
        rows, columns = np.nonzero(label != IGNORE_INDEX)
        present_classes, pixel_slots = np.unique(label[rows, columns], return_inverse=True)
        self.class_slots = np.full(256, len(present_classes))  # absent classes map to one empty histogram
        self.class_slots[present_classes] = range(len(present_classes))
        shape = (GRID_SIZE, GRID_SIZE, len(present_classes) + 1, COLOUR_BIN_COUNT)
        colour_bins = quantize_colours(image)[rows, columns]
        coordinates = (rows // self.cell_size, columns // self.cell_size, pixel_slots, colour_bins)
        counts = np.bincount(np.ravel_multi_index(coordinates, shape), minlength=int(np.prod(shape)))
        counts = gaussian_filter(counts.reshape(shape).astype(np.float32), (0.6, 0.6, 0, 0))
        self.histograms = counts / (counts.sum(3, keepdims=True) + PRIOR_PIXEL_COUNT)

    def compute_likelihood(
        self, coordinates: np.ndarray, class_indices: np.ndarray, colour_bins: np.ndarray
    ) -> np.ndarray:
        """Return the (K, N) likelihood of each pixel's colour under each of its candidate classes.

        Args:
            coordinates: (N, 2) x and y in the keyframe.
            class_indices: (K, N) candidate classes.
            colour_bins: (N,) values of `quantize_colours`.
        """
        coordinates = np.clip(coordinates, 0, np.subtract(self.shape[::-1], 1)).astype(int)
        columns, rows = (coordinates // self.cell_size).T
        cell_offsets = (rows * GRID_SIZE + columns) * self.histograms.shape[2]
        histogram_indices = cell_offsets + self.class_slots[class_indices]
        return self.histograms.take(histogram_indices * COLOUR_BIN_COUNT + colour_bins)
