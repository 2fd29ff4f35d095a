"""Packing inverse depth, its validity mask and HHA into one array, which spatial transforms keep aligned."""

import cv2
import numpy as np

CAMERA_HEIGHT = 1.5  # metres, assumed
MAX_HHA_HEIGHT = 6.0  # metres above the ground at which HHA's height saturates


def fill_holes(inverse_depth: np.ndarray) -> np.ndarray:
    """Return the (H, W) map with each NaN replaced by the nearest valid value, or by 0 if there is none."""
    holes = np.isnan(inverse_depth)
    if holes.all() or not holes.any():
        return np.nan_to_num(inverse_depth)
    _, nearest = cv2.distanceTransformWithLabels(
        holes.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return inverse_depth[~holes][nearest - 1]


def fit_ground_plane(inverse_depth: np.ndarray) -> tuple[float, float]:
    """Return the horizon's row, and the ground plane's increase in inverse depth per row below it.

    The fit assumes that the ground is the farthest surface in each row ahead of the vehicle.
    """
    from scipy.stats import theilslopes

    height, width = inverse_depth.shape
    rows = np.unique(np.linspace(0.62 * height, 0.85 * height, 24).astype(int))
    farthest = np.percentile(inverse_depth[rows, width // 4 : width - width // 4], 20, axis=1)
    slope, offset = theilslopes(farthest, rows, method="joint")[:2] if len(rows) > 1 else (0, 0)
    if slope * height < 0.01:  # no visible ground: assume a level camera with a typical focal length
        return height / 2, 1 / (CAMERA_HEIGHT * width)
    return -offset / slope, slope


def encode_hha(inverse_depth: np.ndarray) -> np.ndarray:
    """Return (H, W, 3) in [0, 1]: disparity, height above the ground, and the normal's angle to gravity.

    This is Gupta et al.'s encoding (2014) scaled for road scenes. It needs no calibration: the ground plane
    gives the horizon and, with the camera's height assumed, the focal length.
    """
    horizon, slope = fit_ground_plane(inverse_depth)
    focal = 1 / (slope * CAMERA_HEIGHT)
    x = np.arange(inverse_depth.shape[1], dtype=np.float32) - (inverse_depth.shape[1] - 1) / 2
    y = np.arange(inverse_depth.shape[0], dtype=np.float32)[:, None] - np.float32(horizon)
    point_height = CAMERA_HEIGHT * (1 - slope * y / np.maximum(inverse_depth, 1e-4))
    # On a plane, inverse depth is linear in x and y, with the normal's components as coefficients.
    smoothed = cv2.GaussianBlur(inverse_depth, (0, 0), max(0.5, inverse_depth.shape[1] / 500))
    gradient_x = cv2.Sobel(smoothed, -1, 1, 0, scale=1 / 8)
    gradient_y = cv2.Sobel(smoothed, -1, 0, 1, scale=1 / 8)
    horizontal_normal = np.hypot(focal * gradient_x, smoothed - gradient_x * x - gradient_y * y)
    angle = np.arctan2(horizontal_normal + 1e-6, focal * gradient_y) / np.pi
    return np.dstack([np.sqrt(2 * inverse_depth), point_height / MAX_HHA_HEIGHT, angle]).clip(0, 1)


def pack_depth(inverse_depth: np.ndarray, hha: bool = False) -> np.ndarray:
    """Return float16 inverse depth whose holes are filled and negated: (H, W), or (H, W, 4) with `hha`."""
    filled = np.abs(fill_holes(inverse_depth))
    signed = np.where(np.isnan(inverse_depth), -filled, filled)
    return (np.dstack([signed, encode_hha(filled)]) if hha else signed).astype(np.float16)
