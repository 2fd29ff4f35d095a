"""Scene cut detection."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..io.images import downscale_to_area
from .flow import compute_dis_flow, warp_by_flow

CUT_PIXEL_COUNT = 128 * 96  # the area at which frames are compared
NOISE_GREY_LEVELS = 1.0  # texture of a lower contrast is suppressed
# Unrelated street scenes have a similarity below 0.4, and consecutive frames mostly above 0.75. Between the
# two, only a sudden drop is a cut. That detects a jump within one drive, but tolerates a low frame rate.
MIN_CUT_THRESHOLD = 0.45
MAX_CUT_THRESHOLD = 0.62
RELATIVE_CUT_THRESHOLD = 0.75  # times the similarity of the previous pair of frames


def _extract_texture(image: np.ndarray) -> np.ndarray:
    """Return the (H, W) contrast-normalised high-pass of an RGB image.

    This removes the exposure, and the layout of sky and road that all drives share.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    high_pass = grey - cv2.blur(grey, (7, 7))
    return high_pass / np.sqrt(cv2.blur(high_pass * high_pass, (15, 15)) + NOISE_GREY_LEVELS**2)


def compute_frame_similarity(image: np.ndarray, reference: np.ndarray) -> float:
    """Return the correlation of two frames' texture after alignment by flow; 1 for equal or blank frames.

    Args:
        image, reference: (H, W, 3) uint8 RGB images of the same size.
    """
    image = downscale_to_area(image, CUT_PIXEL_COUNT)
    reference = downscale_to_area(reference, CUT_PIXEL_COUNT)
    texture = _extract_texture(image)
    warped = warp_by_flow(_extract_texture(reference), compute_dis_flow(image, reference, smoothing=0))
    energy = (texture * texture + warped * warped).mean()
    return float((2 * (texture * warped).mean() + 1e-3) / (energy + 1e-3))


class CutDetector:
    """Detects the frames that start a scene. Call it with each frame of a clip, in order."""

    HISTORY_LENGTH = 2  # the result depends on this many previous frames

    def __init__(self) -> None:
        self.previous_image: np.ndarray | None = None
        self.previous_size: Sequence[int] = ()
        self.similarity = 0.0

    def __call__(self, image: np.ndarray, size: Sequence[int]) -> bool:
        """Return whether the frame starts a scene, as the first frame always does.

        Args:
            image: The (H, W, 3) uint8 RGB frame, which may be downscaled.
            size: Its original size. A change of size is a cut.
        """
        image = downscale_to_area(image, CUT_PIXEL_COUNT)
        threshold = np.clip(RELATIVE_CUT_THRESHOLD * self.similarity, MIN_CUT_THRESHOLD, MAX_CUT_THRESHOLD)
        if self.previous_image is not None and self.previous_size == size:
            self.similarity = compute_frame_similarity(image, self.previous_image)
        else:
            self.similarity = 0.0
        self.previous_image = image
        self.previous_size = size
        return bool(self.similarity < threshold)
