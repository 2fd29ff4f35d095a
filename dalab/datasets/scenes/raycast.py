"""A level pinhole camera and exact ray casting against axis-aligned solids.

World axes follow OpenCV's camera axes: x right, y down, z along the street, in metres.
"""

import math
from dataclasses import dataclass

import numpy as np

NEAR_PLANE = 0.05  # metres


@dataclass(frozen=True)
class Camera:
    position: tuple[float, float, float]
    yaw: float  # radians, positive to the right; there is no pitch or roll
    size: tuple[int, int]  # width, height

    @property
    def focal(self) -> float:
        return 0.7 * self.size[0]

    @property
    def intrinsics(self) -> np.ndarray:
        width, height = self.size
        # The horizon lies below the image centre, which shows more facades and sky and less road.
        return np.array([[self.focal, 0, width / 2 - 0.5], [0, self.focal, 0.5625 * height - 0.5], [0, 0, 1]])

    @property
    def pose(self) -> np.ndarray:
        cos = math.cos(self.yaw)
        sin = math.sin(self.yaw)
        x, y, z = self.position
        return np.array([[cos, 0, sin, x], [0, 1, 0, y], [-sin, 0, cos, z], [0, 0, 0, 1]])

    def compute_rays(self) -> np.ndarray:
        """Return (3, H, W) world directions of unit depth, so that a ray's parameter is its depth."""
        width, height = self.size
        centre_x, centre_y = self.intrinsics[:2, 2]
        right = (np.arange(width) - centre_x) / self.focal
        down = (np.arange(height) - centre_y) / self.focal
        cos = math.cos(self.yaw)
        sin = math.sin(self.yaw)
        rays = np.empty((3, height, width), np.float32)
        rays[0] = cos * right + sin
        rays[1] = down[:, None]
        rays[2] = cos - sin * right
        rays[rays == 0] = 1e-12  # the slab test divides by every component
        return rays


@dataclass(frozen=True)
class Solids:
    """N solids, each a box cut by the quadric sum(roundness * p**2) <= 1, with p in [-1, 1] across the box.

    Roundness (0, 0, 0) leaves the box, (1, 0, 1) an upright cylinder and (1, 1, 1) an ellipsoid; values in
    between round the corners. Where surfaces coincide, the later solid is visible.
    """

    low: np.ndarray  # (3, N)
    high: np.ndarray  # (3, N)
    roundness: np.ndarray  # (3, N)


@dataclass(frozen=True)
class Hits:
    """The nearest intersection for each of the P pixels that are not sky."""

    pixel: np.ndarray  # (P,) index into the flattened image
    solid: np.ndarray  # (P,)
    depth: np.ndarray  # (P,)
    point: np.ndarray  # (3, P) in the world
    local: np.ndarray  # (3, P) in [-1, 1] across the solid's box
    normal: np.ndarray  # (3, P)


def cast_rays(camera: Camera, solids: Solids) -> Hits:
    """Intersect the ray of every pixel with `solids`."""
    origin = np.array(camera.position, np.float32)[:, None]
    low = solids.low - origin
    high = solids.high - origin
    ray_grid = camera.compute_rays()
    rays = ray_grid.reshape(3, -1)
    bounds = _compute_screen_bounds(low, high, ray_grid)

    # All (solid, pixel) pairs are tested at once: a Python loop over hundreds of solids would dominate.
    is_round = solids.roundness.any(axis=0)
    candidates = []
    for rounded in (False, True):
        solid, pixel = _list_candidate_pairs(np.flatnonzero(is_round == rounded), bounds, camera.size[0])
        pair_rays = rays.take(pixel, 1)
        pair_low = low.take(solid, 1)
        pair_high = high.take(solid, 1)
        entry_depth, exit_depth = _intersect_boxes(pair_low, pair_high, pair_rays)
        if rounded:
            span = _intersect_quadrics(pair_low, pair_high, solids.roundness.take(solid, 1), pair_rays)
            entry_depth = np.maximum(entry_depth, span[0])
            exit_depth = np.minimum(exit_depth, span[1])
        hit = np.flatnonzero((entry_depth <= exit_depth) & (entry_depth > NEAR_PLANE))
        candidates.append((solid[hit], pixel[hit], entry_depth[hit]))
    solid, pixel, entry_depth = (np.concatenate(column) for column in zip(*candidates, strict=True))

    depth = np.full(rays.shape[1], np.inf, np.float32)
    np.minimum.at(depth, pixel, entry_depth)
    in_front = np.flatnonzero(entry_depth == depth[pixel])
    visible_solid = np.full(rays.shape[1], -1, np.intp)
    np.maximum.at(visible_solid, pixel[in_front], solid[in_front])

    pixel = np.flatnonzero(visible_solid >= 0)
    solid = visible_solid[pixel]
    depth = depth[pixel]
    offset = rays.take(pixel, 1) * depth
    half_size = ((high - low) / 2).take(solid, 1)
    local = (offset - ((low + high) / 2).take(solid, 1)) / half_size
    normal = _compute_normals(local, half_size, solids.roundness.take(solid, 1))
    return Hits(pixel, solid, depth, offset + origin, local, normal)


def _compute_screen_bounds(low: np.ndarray, high: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Return the (4, N) left, top, width and height of rectangles that cover the camera-relative boxes."""
    column_slope = rays[0, 0] / rays[2, 0]  # x / z, increasing
    # A box beside the camera enters the view only at some depth, which bounds its projected height.
    sideways = np.maximum(low[0], -high[0])
    near = np.maximum(np.maximum(low[2], sideways / np.abs(column_slope).max()), NEAR_PLANE / 2)
    far = np.maximum(high[2], near)
    left = np.searchsorted(column_slope, np.minimum(low[0] / near, low[0] / far))
    right = np.searchsorted(column_slope, np.maximum(high[0] / near, high[0] / far), side="right")
    nearest = near / rays[2, 0].max()
    farthest = far / rays[2, 0].min()
    top = np.searchsorted(rays[1, :, 0], np.minimum(low[1] / nearest, low[1] / farthest))
    bottom = np.searchsorted(rays[1, :, 0], np.maximum(high[1] / nearest, high[1] / farthest), side="right")
    height = np.where(high[2] >= near, bottom - top, 0)
    return np.stack([left, top, right - left, height])


def _list_candidate_pairs(
    solids: np.ndarray, bounds: np.ndarray, image_width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the solid and pixel indices of every pixel in each solid's rectangle."""
    left, top, width, height = bounds[:, solids]
    row_start = _concatenate_ranges(top, height) * image_width + np.repeat(left, height)
    return np.repeat(solids, width * height), _concatenate_ranges(row_start, np.repeat(width, height))


def _concatenate_ranges(start: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Return the concatenation of arange(start[i], start[i] + length[i])."""
    return np.arange(length.sum()) + np.repeat(start - (np.cumsum(length) - length), length)


def _intersect_boxes(low: np.ndarray, high: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the depths at which each ray enters and leaves its box, by the slab test."""
    to_low = low / rays
    to_high = high / rays
    return np.minimum(to_low, to_high).max(axis=0), np.maximum(to_low, to_high).min(axis=0)


def _intersect_quadrics(
    low: np.ndarray, high: np.ndarray, roundness: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the depths at which each ray enters and leaves its quadric."""
    scale = np.sqrt(roundness) * 2 / (high - low)
    centre = (low + high) / 2 * scale
    direction = rays * scale
    squared_length = (direction**2).sum(axis=0)
    # Measured from the closest approach: the textbook discriminant cancels in float32 for distant poles.
    closest = (centre * direction).sum(axis=0) / squared_length
    inside = 1 - ((centre - closest * direction) ** 2).sum(axis=0)
    half_chord = np.sign(inside) * np.sqrt(np.abs(inside) / squared_length)  # negative on a miss
    return closest - half_chord, closest + half_chord


def _compute_normals(local: np.ndarray, half_size: np.ndarray, roundness: np.ndarray) -> np.ndarray:
    extent = np.abs(local)
    box_extent = extent.max(axis=0)
    on_quadric = (roundness * local**2).sum(axis=0) > box_extent**2
    normal = local * np.where(on_quadric, roundness / half_size, extent == box_extent)
    return normal / np.sqrt((normal**2).sum(axis=0))
