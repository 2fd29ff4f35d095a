"""Schedulers that warp a keyframe's logits by optical flow. They accept any predictor, ONNX included."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from torch import Tensor

from ...io.images import resize_image
from ...ops.upsampled import resize_features
from ...utils.errors import InputError, check_ratio
from ...video.flow import FLOW_STRIDE, warp_by_flow
from ..predictor import BasePredictor
from .base import KeyframeFlow, KeyframeScheduler

Quadrant = tuple[int, int]  # row and column in a 2x2 grid

QUADRANTS = [(0, 0), (0, 1), (1, 0), (1, 1)]
QUADRANT_OVERLAP = 1 / 16  # the context around a quadrant's crop, as a fraction of the frame's side
CROP_SIZE_DIVISOR = 32
PHOTOMETRIC_ERROR_THRESHOLD = 12  # grey levels


class LogitFlowScheduler(KeyframeScheduler):
    """Between keyframes, returns the keyframe's logits warped to the current frame."""

    def predict_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        logits = self.predictor.predict_logits(image, depth).float()
        flow_size = tuple(math.ceil(side / FLOW_STRIDE) for side in image.shape[:2])
        size = max(tuple(logits.shape[2:]), flow_size)
        self.flow = KeyframeFlow(image)
        self.keyframe_logits = resize_features(logits, size, self.align_corners).contiguous()
        return logits

    def predict_non_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        self.flow.append_frame(image)
        return self.flow.warp_to_latest_frame(self.keyframe_logits)


class AccelScheduler(LogitFlowScheduler):
    """Between keyframes, a small `update` model corrects the warped logits (after Jain et al. 2019).

    The two models' probabilities are averaged. The weight of `update` grows with the keyframe's age, to 0.5.
    """

    def __init__(self, predictor: BasePredictor, every: int = 5, update: BasePredictor | None = None) -> None:
        if update is None:
            raise InputError("The schedule 'accel' needs a small model as `update`.")
        super().__init__(predictor, every)
        self.update_predictor = update

    def predict_non_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        warped_logits = super().predict_non_keyframe(image, depth)
        update_logits = resize_features(
            self.update_predictor.predict_logits(image).to(warped_logits),
            warped_logits.shape[2:],
            self.update_predictor.align_corners,
        ).contiguous()
        update_weight = self.keyframe_age / (2 * self.keyframe_interval - 2)
        probabilities = warped_logits.softmax(1).lerp(update_logits.softmax(1), update_weight)
        return probabilities.clamp_min(1e-30).log()


def _get_half_slice(length: int, half_index: int, overlap: float) -> slice:
    if half_index == 0:
        return slice(0, round(length * (0.5 + overlap)))
    return slice(round(length * (0.5 - overlap)), length)


def _get_quadrant_slices(
    size: Sequence[int], quadrant: Quadrant, overlap: float = 0.0
) -> tuple[slice, slice]:
    """Return the rows and columns of `quadrant` in a map of `size`, extended by the fraction `overlap`."""
    return _get_half_slice(size[0], quadrant[0], overlap), _get_half_slice(size[1], quadrant[1], overlap)


class RegionScheduler(LogitFlowScheduler):
    """Each quadrant of the frame has its own keyframe (after DVSNet, Xu et al. 2018).

    A quadrant is segmented again when the fraction `threshold` of its pixels differ from its warped keyframe.
    """

    def __init__(self, predictor: BasePredictor, every: int = 10, threshold: float = 0.08) -> None:
        super().__init__(predictor, every)
        check_ratio(threshold=threshold)
        if not predictor.supports_dynamic_size:
            raise InputError(
                "The schedule 'regions' segments crops, but the ONNX file has a fixed input size. "
                "Use 'score-flow' or 'accel'."
            )
        self.threshold = threshold

    def predict_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        logits = super().predict_keyframe(image, depth)
        self.quadrant_flows = {quadrant: KeyframeFlow(image) for quadrant in QUADRANTS}
        self.quadrant_logits = dict.fromkeys(QUADRANTS, self.keyframe_logits)
        return logits

    def _is_stale(self, quadrant: Quadrant) -> bool:
        flow = self.quadrant_flows[quadrant]
        warped_keyframe = warp_by_flow(flow.keyframe, flow.accumulated_flow)
        error = cv2.cvtColor(cv2.absdiff(flow.latest_frame, warped_keyframe), cv2.COLOR_RGB2GRAY)
        changed_mask = error[_get_quadrant_slices(error.shape, quadrant)] > PHOTOMETRIC_ERROR_THRESHOLD
        return bool(changed_mask.mean() >= self.threshold)

    def _predict_quadrant(self, image: np.ndarray, depth: np.ndarray | None, quadrant: Quadrant) -> Tensor:
        """Return the logits of a quadrant's crop, resized slightly since some networks reject odd sizes."""
        window = _get_quadrant_slices(image.shape, quadrant, QUADRANT_OVERLAP)
        height, width = (
            CROP_SIZE_DIVISOR * max(1, round((span.stop - span.start) / CROP_SIZE_DIVISOR)) for span in window
        )
        image_crop = np.array(resize_image(image[window], width, height))
        depth_crop = None if depth is None else np.array(resize_image(depth[window], width, height))
        return self.predictor.predict_logits(image_crop, depth_crop).float()

    def predict_non_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        # All quadrants have the same latest frame, so they share one flow computation.
        downscaled_image, step_flow = self.quadrant_flows[QUADRANTS[0]].compute_step(image)
        logits = self.keyframe_logits.clone()
        size = logits.shape[2:]
        for quadrant, flow in self.quadrant_flows.items():
            flow.append_step(downscaled_image, step_flow)
            rows, columns = _get_quadrant_slices(size, quadrant)
            warped_logits = flow.warp_to_latest_frame(self.quadrant_logits[quadrant])
            logits[..., rows, columns] = warped_logits[..., rows, columns]
        for quadrant in filter(self._is_stale, QUADRANTS):
            crop_rows, crop_columns = _get_quadrant_slices(size, quadrant, QUADRANT_OVERLAP)
            crop_size = (crop_rows.stop - crop_rows.start, crop_columns.stop - crop_columns.start)
            crop_logits = self._predict_quadrant(image, depth, quadrant)
            new_logits = logits.clone()
            new_logits[..., crop_rows, crop_columns] = resize_features(
                crop_logits, crop_size, self.align_corners
            )
            rows, columns = _get_quadrant_slices(size, quadrant)
            logits[..., rows, columns] = new_logits[..., rows, columns]
            self.quadrant_flows[quadrant] = KeyframeFlow(image)
            self.quadrant_logits[quadrant] = new_logits
        return logits
