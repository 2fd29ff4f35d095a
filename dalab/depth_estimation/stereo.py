"""Disparity of rectified stereo pairs, by semi-global matching (Hirschmueller 2008)."""

import math

import cv2
import numpy as np

from ..io.images import resize_image

MAX_MATCHING_WIDTH = 1280  # wider pairs are downscaled by an integer factor
BLOCK_SIZE = 5


def compute_disparity(left: np.ndarray, right: np.ndarray, max_disparity: float) -> np.ndarray:
    """Return the (H, W) float32 disparity of the left image in pixels, with NaN for unreliable matches.

    Args:
        left, right: (H, W, 3) uint8 images.
        max_disparity: The search range, as a fraction of the width.
    """
    height, width = left.shape[:2]
    downscale_factor = math.ceil(width / MAX_MATCHING_WIDTH)
    matching_width = max(1, width // downscale_factor)
    matching_height = max(1, height // downscale_factor)
    disparity_count = 16 * math.ceil(max_disparity * matching_width / 16)

    def prepare_image(image: np.ndarray) -> np.ndarray:
        resized = cv2.resize(image, (matching_width, matching_height), interpolation=cv2.INTER_AREA)
        # OpenCV matches nothing in the first `disparity_count` columns, so pad by that many.
        return cv2.copyMakeBorder(resized, 0, 0, disparity_count, 0, cv2.BORDER_REPLICATE)

    matcher = cv2.StereoSGBM.create(
        numDisparities=disparity_count,
        blockSize=BLOCK_SIZE,
        P1=8 * 3 * BLOCK_SIZE**2,
        P2=32 * 3 * BLOCK_SIZE**2,
        disp12MaxDiff=1,
        preFilterCap=63,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    fixed_point_disparity = matcher.compute(prepare_image(left), prepare_image(right))
    disparity = fixed_point_disparity[:, disparity_count:].astype(np.float32) / 16
    disparity[(disparity < 0) | (disparity > np.arange(matching_width))] = np.nan
    return resize_image(disparity * np.float32(width / matching_width), width, height)


def is_pair_swapped(left: np.ndarray, right: np.ndarray, max_disparity: float) -> bool:
    """Return whether far more pixels match with the two images swapped."""
    matched_fraction = (compute_disparity(left, right, max_disparity) > 1).mean()
    swapped_matched_fraction = (compute_disparity(right, left, max_disparity) > 1).mean()
    return bool(swapped_matched_fraction > 1.5 * matched_fraction + 0.05)
