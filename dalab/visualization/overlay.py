"""Labels blended over their frames, as images and as a video for visual inspection."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from ..io.classes import ClassSet
from ..io.images import downscale_to_area, resize_image
from ..io.masks import build_colour_table
from ..utils.files import write_atomically

OVERLAY_PIXEL_COUNT = 960 * 540
MAX_VIDEO_SIDE = 4096  # libx264 refuses over 16384, and many players over 4096
DEFAULT_FRAME_RATE = 10  # for frames without timestamps


def draw_overlay(image: np.ndarray, label: np.ndarray, classes: ClassSet) -> np.ndarray:
    """Blend an image equally with its class colours, so that ignored pixels are dark.

    Args:
        image: (H, W, 3) uint8 RGB.
        label: (H, W) uint8 class indices.

    Returns:
        (h, w, 3) uint8 RGB, downscaled to at most `OVERLAY_PIXEL_COUNT` pixels.
    """
    image = downscale_to_area(image, OVERLAY_PIXEL_COUNT)
    label = cv2.cvtColor(resize_image(label, image.shape[1], image.shape[0]), cv2.COLOR_GRAY2RGB)
    colours = cv2.LUT(label, build_colour_table(classes)[None])
    return cv2.addWeighted(image, 0.5, colours, 0.5, 0)


def _estimate_frame_rate(timestamps: Sequence[float | None]) -> Fraction:
    periods = np.diff([timestamp for timestamp in timestamps if timestamp is not None])
    periods = periods[periods > 0]
    frame_rate = 1 / np.median(periods) if periods.size else DEFAULT_FRAME_RATE
    return Fraction(float(np.clip(frame_rate, 1, 240))).limit_denominator(1001)


def _compute_video_size(image: np.ndarray) -> list[int]:
    """Return a height and width that H.264 accepts: even, and at most `MAX_VIDEO_SIDE`."""
    factor = min(1, MAX_VIDEO_SIDE / max(image.shape[:2]))
    sides = [max(1, round(side * factor)) for side in image.shape[:2]]
    return [side + side % 2 for side in sides]


def write_overlay_video(path: Path, images: Iterable[np.ndarray], timestamps: Sequence[float | None]) -> None:
    """Write RGB images as H.264, at the size of the first and the median frame rate of `timestamps`."""
    import av

    with (
        write_atomically(path) as temporary_path,
        av.open(str(temporary_path.resolve()), "w", format="mp4") as container,
    ):
        options = {"preset": "ultrafast", "crf": "26"}
        stream = container.add_stream("libx264", rate=_estimate_frame_rate(timestamps), options=options)
        for index, image in enumerate(images):
            if index == 0:
                stream.height, stream.width = _compute_video_size(image)
            planes = cv2.cvtColor(resize_image(image, stream.width, stream.height), cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_ndarray(np.asarray(planes, np.uint8), format="yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
