"""Validated geometries, and their conversion to binary masks.

pycocotools trusts its input, so it only receives polygons of bounded length, and never a file's run lengths.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from ..images import MAX_PIXELS, MAX_SIDE

MAX_COORDINATE_RATIO = 4  # relative to the image's longer side
MAX_PERIMETER = 2**21  # in pixels; pycocotools allocates about 80 bytes for each
MAX_RUN_CHARACTERS = 7  # five bits each, for a signed 32-bit value
MERGE_GROUP_SIZE = 16
ELLIPSE_VERTEX_COUNT = 180
INVALID_RUN_LENGTHS = "mask with invalid run lengths"
TOO_FEW_POINTS = "polygon with fewer than 3 points"


class ShapeError(ValueError):
    """An element is unusable. The message is a noun phrase, the key in `AnnotationSet.skipped`."""


class MaskPatch(NamedTuple):
    """A boolean mask and the image coordinates of its first pixel. It may extend beyond the image."""

    top: int
    left: int
    mask: np.ndarray


class Geometry(Protocol):
    """A picklable region of an image."""

    def decode_mask(self, height: int, width: int) -> MaskPatch:
        """Return the region's pixels in an image of this size, or raise `ShapeError`."""


@dataclass(frozen=True, eq=False)
class Polygons:
    """The union of (N, 2) arrays of (x, y) vertices, in pixels or, if `is_normalized`, from 0 to 1."""

    parts: Sequence[np.ndarray]
    is_normalized: bool = False

    def decode_mask(self, height: int, width: int) -> MaskPatch:
        from pycocotools import mask as coco_mask

        scale = (width, height) if self.is_normalized else (1, 1)
        parts = [vertices * scale for vertices in self.parts]
        for vertices in parts:
            if np.abs(np.diff(vertices, axis=0)).max(axis=1).sum() > MAX_PERIMETER:
                raise ShapeError(f"polygon with a perimeter above the {MAX_PERIMETER:,} pixels allowed")
        encoded_parts = coco_mask.frPyObjects([vertices.ravel() for vertices in parts], height, width)
        # One call of `merge` takes quadratic time in the number of parts.
        while len(encoded_parts) > 1:
            starts = range(0, len(encoded_parts), MERGE_GROUP_SIZE)
            encoded_parts = [
                coco_mask.merge(encoded_parts[start : start + MERGE_GROUP_SIZE]) for start in starts
            ]
        return _decode_columns(decompress_run_lengths(encoded_parts[0]["counts"]), height)


@dataclass(frozen=True, eq=False)
class ImageRunLengths:
    """COCO's run-length encoding: the whole image, in column-major order."""

    run_lengths: np.ndarray
    height: int
    width: int

    def decode_mask(self, height: int, width: int) -> MaskPatch:
        if (self.height, self.width) != (height, width):
            raise ShapeError(f"mask of size {self.width}x{self.height}, but the image is {width}x{height}")
        return _decode_columns(self.run_lengths, height)


@dataclass(frozen=True, eq=False)
class PatchRunLengths:
    """CVAT's run-length encoding: a bounding box, in row-major order."""

    run_lengths: np.ndarray
    top: int
    left: int
    width: int

    def decode_mask(self, height: int, width: int) -> MaskPatch:
        return MaskPatch(self.top, self.left, _expand_runs(self.run_lengths).reshape(-1, self.width))


@dataclass(frozen=True)
class PngPatch:
    """LabelMe's mask: a PNG file of a bounding box, whose non-zero pixels belong to the region."""

    content: bytes
    top: int
    left: int

    def decode_mask(self, height: int, width: int) -> MaskPatch:
        try:
            with Image.open(io.BytesIO(self.content), formats=["PNG"]) as image:
                if image.width * image.height > MAX_PIXELS or len(image.getbands()) > 1:
                    raise ShapeError("mask that is too large or has several channels")
                return MaskPatch(self.top, self.left, np.asarray(image) != 0)
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ShapeError("mask that is not a valid PNG image") from error


def _expand_runs(run_lengths: np.ndarray) -> np.ndarray:
    """Return the flat boolean mask of alternating runs that start with False."""
    return np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)


def _decode_columns(run_lengths: np.ndarray, height: int) -> MaskPatch:
    """Decode column-major runs, without the empty columns at either side."""
    run_lengths = run_lengths[: len(run_lengths) // 2 * 2].astype(np.int64)
    if len(run_lengths) == 0:
        return MaskPatch(0, 0, np.zeros((0, 0), bool))
    left, run_lengths[0] = divmod(int(run_lengths[0]), height)
    padding = -run_lengths.sum() % height
    return MaskPatch(0, left, _expand_runs(np.append(run_lengths, padding)).reshape(-1, height).T)


def decompress_run_lengths(counts: bytes) -> np.ndarray:
    """Return the run lengths of a compressed COCO `counts` string.

    pycocotools has no public function for this, and its decoder always allocates the whole image. Each
    character, offset by 48, holds five bits of a signed little-endian value and a continuation bit.
    From the fourth on, a value is the difference from the run length two positions earlier.
    """
    codes = np.frombuffer(counts, np.uint8).astype(np.int64) - 48
    if len(codes) == 0 or codes.min() < 0 or codes.max() > 63 or codes[-1] >= 32:
        raise ShapeError(INVALID_RUN_LENGTHS)
    last_indices = np.flatnonzero(codes < 32)
    character_counts = np.diff(last_indices, prepend=-1)
    if character_counts.max() > MAX_RUN_CHARACTERS:
        raise ShapeError(INVALID_RUN_LENGTHS)
    first_indices = last_indices - character_counts + 1
    shifts = 5 * (np.arange(len(codes)) - np.repeat(first_indices, character_counts))
    values = np.add.reduceat((codes & 31) << shifts, first_indices)
    values -= np.where(codes[last_indices] >= 16, 1 << (5 * character_counts), 0)
    values[1::2] = np.cumsum(values[1::2])
    values[2::2] = np.cumsum(values[2::2])
    return values


def parse_run_lengths(values: Any, height: int, width: int) -> np.ndarray:
    """Return `values` as integers, or raise `ShapeError` unless they cover a mask of this size exactly."""
    run_lengths = np.array(values, float)
    if min(height, width) < 1 or height * width > MAX_PIXELS or run_lengths.ndim != 1:
        raise ShapeError(INVALID_RUN_LENGTHS)
    is_valid = (run_lengths >= 0) & (run_lengths <= MAX_PIXELS) & (run_lengths == np.round(run_lengths))
    if not is_valid.all() or run_lengths.sum() != height * width:
        raise ShapeError(INVALID_RUN_LENGTHS)
    return run_lengths.astype(np.int32)


def parse_points(values: Any, image_side: int | None) -> np.ndarray:
    """Return an (N, 2) array from (x, y) pairs or a flat sequence of coordinates.

    Args:
        values: Numbers, or strings of numbers.
        image_side: The longer side of the image, if it is known.
    """
    points = np.array(values, float)
    if points.ndim == 1 and points.size % 2 == 0:
        points = points.reshape(-1, 2)
    if points.ndim < 2 or points.shape[-1] != 2 or not np.isfinite(points).all():
        raise ShapeError("shape with invalid coordinates")
    if (np.abs(points) > MAX_COORDINATE_RATIO * min(image_side or MAX_SIDE, MAX_SIDE)).any():
        raise ShapeError("shape far outside the image")
    return points.reshape(-1, 2)


def build_polygon(vertices: np.ndarray) -> Polygons:
    """Return the polygon with these (N, 2) vertices."""
    if len(vertices) < 3:
        raise ShapeError(TOO_FEW_POINTS)
    return Polygons([vertices])


def compute_box_vertices(corners: np.ndarray, degrees: float = 0) -> np.ndarray:
    """Return the (4, 2) vertices of the box with two opposite `corners`, rotated clockwise."""
    (left, top), (right, bottom) = corners
    vertices = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return _rotate_points(vertices, corners.mean(axis=0), degrees)


def compute_ellipse_vertices(centre: np.ndarray, radii: np.ndarray, degrees: float = 0) -> np.ndarray:
    """Return (N, 2) vertices on an ellipse with (x, y) `radii`, rotated clockwise."""
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTEX_COUNT, endpoint=False)
    vertices = centre + radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return _rotate_points(vertices, centre, degrees)


def _rotate_points(points: np.ndarray, centre: np.ndarray, degrees: float) -> np.ndarray:
    if not np.isfinite(degrees):
        raise ShapeError("shape with an invalid rotation")
    if degrees == 0:
        return points
    cosine = np.cos(np.radians(degrees))
    sine = np.sin(np.radians(degrees))
    return centre + (points - centre) @ np.array([(cosine, sine), (-sine, cosine)])
