"""The base class of keyframe schedulers, and optical flow to a keyframe."""

import numpy as np
import torch
from torch import Tensor

from ...io.images import downscale_to_area
from ...ops.warping import warp_maps
from ...utils.errors import check_count
from ...video.cuts import CutDetector
from ...video.flow import FLOW_PIXEL_COUNT, compute_dis_flow, refine_flow, warp_by_flow
from ..predictor import BasePredictor

MAX_KEYFRAME_INTERVAL = 1000


class KeyframeScheduler(BasePredictor):
    """Takes a clip's frames in order. A scene cut or a change of frame size forces a keyframe.

    Args:
        predictor: The single-frame predictor to run on keyframes.
        every: The maximum keyframe interval, in frames.

    Attributes:
        keyframe_age: The number of frames since the last keyframe.
    """

    def __init__(self, predictor: BasePredictor, every: int = 4) -> None:
        check_count(1, MAX_KEYFRAME_INTERVAL, every=every)
        self.predictor = predictor
        self.keyframe_interval = every
        self.align_corners = predictor.align_corners
        self.keyframe_age = 0
        self.reset()

    def reset(self) -> None:
        self.cut_detector = CutDetector()

    def start_scene(self) -> None:
        """Reset per-scene state. Called before the first frame of each scene."""

    def predict_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        """Run the full network, cache what later frames reuse, and return the (1, C, h, w) logits."""
        raise NotImplementedError

    def predict_non_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor | None:
        """Return (1, C, h, w) logits that reuse the cache, or None to make this frame a keyframe."""
        raise NotImplementedError

    @torch.no_grad()
    def predict_logits(self, image: np.ndarray, depth: np.ndarray | None = None) -> Tensor:
        image = image.copy()  # schedulers cache frames, and a camera loop reuses its buffer
        self.keyframe_age += 1
        if self.cut_detector(image, image.shape):
            self.start_scene()
        elif self.keyframe_age < self.keyframe_interval:
            logits = self.predict_non_keyframe(image, depth)
            if logits is not None:
                return logits
        self.keyframe_age = 0
        return self.predict_keyframe(image, depth)


class KeyframeFlow:
    """The optical flow from the latest frame to a keyframe, composed of the flows between adjacent frames.

    Attributes:
        keyframe, latest_frame: (h, w, 3) images, downscaled to `FLOW_PIXEL_COUNT`.
        accumulated_flow: (h, w, 2) displacements in pixels.
    """

    def __init__(self, keyframe: np.ndarray) -> None:
        self.keyframe = downscale_to_area(keyframe, FLOW_PIXEL_COUNT)
        self.latest_frame = self.keyframe
        self.accumulated_flow = np.zeros((*self.keyframe.shape[:2], 2), np.float32)

    def compute_step(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the next frame `image` downscaled, and its flow to the latest frame."""
        downscaled_image = downscale_to_area(image, FLOW_PIXEL_COUNT)
        return downscaled_image, compute_dis_flow(downscaled_image, self.latest_frame)

    def append_step(self, downscaled_image: np.ndarray, step_flow: np.ndarray) -> None:
        """Compose the result of `compute_step` with the accumulated flow."""
        self.latest_frame = downscaled_image
        self.accumulated_flow = step_flow + warp_by_flow(self.accumulated_flow, step_flow)

    def append_frame(self, image: np.ndarray) -> None:
        """Advance to the next frame `image`, and refine a composed flow against the keyframe."""
        follows_keyframe = self.latest_frame is self.keyframe
        self.append_step(*self.compute_step(image))
        if not follows_keyframe:
            self.accumulated_flow = refine_flow(self.accumulated_flow, self.latest_frame, self.keyframe)

    def warp_to_latest_frame(self, keyframe_maps: Tensor) -> Tensor:
        """Return the keyframe's (1, C, h', w') features or logits, aligned with the latest frame."""
        flow = torch.from_numpy(self.accumulated_flow).to(keyframe_maps.device)
        return warp_maps(keyframe_maps, flow.permute(2, 0, 1)[None])
