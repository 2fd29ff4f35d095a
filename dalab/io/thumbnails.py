"""Comparing images by content, whatever their size and compression."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from .images import open_image

MIN_PIXELS_PER_CELL = 16  # along each side, which halving an image must leave
COMPARISON_SIDE = 32
MIN_CELL_SIDE = 4


def compute_thumbnail(image: np.ndarray, side: int) -> np.ndarray:
    """Return the (side, side) uint8 mean grey levels of an (H, W, 3) RGB image."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    while min(grey.shape) >= 2 * side * MIN_PIXELS_PER_CELL:  # halving is OpenCV's fast case
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA)


def _resize_in_every_way(image: np.ndarray, size: tuple[int, int]) -> Iterator[np.ndarray]:
    """Yield `image` at (width, height) `size` by the common methods, which alias and shift differently."""
    yield np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))
    if size != image.shape[1::-1]:
        yield np.asarray(Image.fromarray(image).resize(size, Image.Resampling.NEAREST))
        for method in (cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_NEAREST):
            yield cv2.resize(image, size, interpolation=method)


def have_equal_jpeg_settings(path: Path, other_path: Path) -> bool:
    """Return whether two image files are JPEGs of one size, with the same quantisation tables."""
    with open_image(path) as image, open_image(other_path) as other_image:
        if not (isinstance(image, JpegImageFile) and isinstance(other_image, JpegImageFile)):
            return False
        return image.size == other_image.size and image.quantization == other_image.quantization


def measure_difference(image: np.ndarray, other_image: np.ndarray) -> int:
    """Return the largest difference in a grid cell's grey level, with both images at the smaller size."""
    smaller, larger = sorted((image, other_image), key=lambda pixels: pixels.size)
    height, width = smaller.shape[:2]
    grid_size = [int(np.clip(length // MIN_CELL_SIDE, 1, COMPARISON_SIDE)) for length in (width, height)]

    def compute_cell_means(pixels: np.ndarray) -> np.ndarray:
        return cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), grid_size, interpolation=cv2.INTER_AREA)

    expected = compute_cell_means(smaller)
    return min(
        int(cv2.absdiff(compute_cell_means(resized), expected).max())
        for resized in _resize_in_every_way(larger, (width, height))
    )
