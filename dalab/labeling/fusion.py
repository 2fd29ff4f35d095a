"""Pseudo-labels from test-time augmentation, model ensembles and predictions of neighbouring frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..inference.depth_input import DepthInput
from ..inference.predictor import BasePredictor
from ..io.clips import Clip, DecodedFrame
from ..io.images import rescale_image, resize_image
from ..ops.upsampled import compute_upsampled_confidence, resize_features
from ..ops.warping import warp_maps
from ..video.flow import FLOW_PIXEL_COUNT, FLOW_STRIDE, FlowEstimator
from ..video.tracks import TrackedFrame, Tracker
from .shards import LabelledFrame

# With keyframes this far apart, optical flow would take most of the time, so it gets half the pixels.
FAST_KEYFRAME_INTERVAL = 10
# A warped prediction's weight is its flow confidence to this power. Even a good warp's is well below 1.
FLOW_CONFIDENCE_EXPONENT = 0.75
UNWARPED_PREDICTION_WEIGHT = 0.5


@dataclass(frozen=True)
class Ensemble:
    """Models whose probabilities are averaged over augmented views.

    Attributes:
        class_orders: For each predictor, its channel for each class of the result.
        zooms: The factors by which the views are resized.
        flip: Add the horizontal flip of each view.
    """

    predictors: Sequence[BasePredictor]
    class_orders: Sequence[list[int]]
    zooms: Sequence[float]
    flip: bool

    def predict_probabilities(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        """Return (1, C, h, w) mean probabilities for an (H, W, 3) image, at no less than the flow's size."""
        height, width = image.shape[:2]
        view_logits = []
        for predictor, class_order in zip(self.predictors, self.class_orders, strict=True):
            channels = slice(None) if class_order == sorted(class_order) else class_order
            for zoom in self.zooms:
                sides = max(1, round(width * zoom)), max(1, round(height * zoom))
                inputs = [resize_image(array, *sides) for array in (image, depth) if array is not None]
                view_logits.append(predictor.predict_logits(*inputs)[:, channels])
                if self.flip:
                    flipped_inputs = [cv2.flip(array, 1) for array in inputs]
                    view_logits.append(predictor.predict_logits(*flipped_inputs).flip(3)[:, channels])
        flow_size = (-(-height // FLOW_STRIDE), -(-width // FLOW_STRIDE))
        size = max(flow_size, *(tuple(logits.shape[2:]) for logits in view_logits))
        align_corners = self.predictors[-1].align_corners
        total = sum(resize_features(logits.float(), size, align_corners).softmax(1) for logits in view_logits)
        return torch.as_tensor(total).contiguous() / len(view_logits)


def fuse_predictions(tracked: TrackedFrame[Tensor], align_corners: bool) -> LabelledFrame:
    """Average the frame's own probabilities, if it has any, with those warped from linked keyframes."""
    total = 0 if tracked.keyframe_data is None else UNWARPED_PREDICTION_WEIGHT * tracked.keyframe_data
    for link in tracked.links:
        link_maps = torch.from_numpy(link.maps).to(link.keyframe_data.device).float().permute(2, 0, 1)[None]
        flow_confidence = F.interpolate(link_maps[:, 2:], link.keyframe_data.shape[2:], mode="bilinear")
        weight = (flow_confidence + 1e-6) ** FLOW_CONFIDENCE_EXPONENT
        total = warp_maps(link.keyframe_data, link_maps[:, :2]).mul_(weight).add_(total)
    # The softmax of these logarithms is the normalised sum.
    logits = torch.as_tensor(total).clamp_min(1e-30).log()
    confidence, label = compute_upsampled_confidence(logits, tracked.size, align_corners)
    confidence_levels = confidence[0].mul_(255).round_().byte()
    return LabelledFrame(tracked, label[0].cpu().numpy(), confidence_levels.cpu().numpy(), tracked.jpeg)


@dataclass(frozen=True)
class PseudoLabeller:
    """Labels clips with an ensemble's predictions, fused along optical flow.

    Attributes:
        scale: The sides to rescale frames to for the ensemble.
        radius: Predictions are fused over this many frames in each direction.
        keyframe_interval: The ensemble runs on every such frame, and at each scene cut.
    """

    ensemble: Ensemble
    scale: Sequence[int] | None
    depth_input: DepthInput
    flow_estimator: FlowEstimator
    radius: int
    keyframe_interval: int

    def label_clip(self, clip: Clip, start_index: int, errors: list[str]) -> Iterator[LabelledFrame]:
        """Yield the clip's frames from `start_index` on. A damaged file adds to `errors`."""
        is_fast = self.keyframe_interval >= FAST_KEYFRAME_INTERVAL
        flow_pixel_count = FLOW_PIXEL_COUNT // 2 if is_fast else FLOW_PIXEL_COUNT
        reach = max(self.radius, self.keyframe_interval - 1)
        tracker = Tracker(self.flow_estimator, flow_pixel_count, reach, between_keyframes=False)
        previous_index = -2

        def predict_keyframe(frame: DecodedFrame, starts_scene: bool) -> Tensor | None:
            nonlocal previous_index
            follows_gap = frame.index != previous_index + 1  # the missing frame may have been a keyframe
            previous_index = frame.index
            if not (starts_scene or follows_gap or frame.index % self.keyframe_interval == 0):
                return None
            image = rescale_image(frame.image, self.scale)
            return self.ensemble.predict_probabilities(image, self.depth_input(frame, self.scale))

        for tracked in tracker.track_frames(
            clip.decode_frames(errors, tracker.get_restart_index(start_index)), predict_keyframe
        ):
            if tracked.frame.index >= start_index:
                yield fuse_predictions(tracked, self.ensemble.predictors[0].align_corners)
