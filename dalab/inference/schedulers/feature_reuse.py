"""Schedulers that cache the backbone's stage outputs, and run the head on every frame."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from ...models.acceleration.early_exit import EarlyExit
from ...ops.precision import autocast
from ...ops.upsampled import compute_upsampled_argmax
from ...utils.errors import InputError, check_ratio
from ..predictor import BasePredictor, Predictor
from .base import KeyframeFlow, KeyframeScheduler


class FeatureReuseScheduler(KeyframeScheduler):
    """Caches the keyframe's stage outputs in `stages`."""

    predictor: Predictor

    def __init__(self, predictor: BasePredictor, every: int = 4) -> None:
        if not (isinstance(predictor, Predictor) and predictor.takes_whole_frames):
            raise InputError(
                "This `schedule` reuses backbone features, so it needs a run directory whose model uses "
                "neither sliding windows nor padding. Use 'score-flow', 'accel' or 'regions'."
            )
        super().__init__(predictor, every)
        self.backbone = EarlyExit(predictor.segmentor.backbone)

    def predict_logits(self, image: np.ndarray, depth: np.ndarray | None = None) -> Tensor:
        with autocast(self.predictor.dtype, self.predictor.device):
            return super().predict_logits(image, depth)

    def decode_stages(self, stages: list[Tensor]) -> Tensor:
        """Run the neck and the head on the backbone outputs `stages`, and return the logits."""
        adapter = self.predictor.adapter
        return adapter.logits(adapter.apply_neck(self.backbone.convert_to_output(stages)))

    def predict_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        self.stages = self.backbone.run_full_pass(self.predictor.preprocess_image(image, depth))
        return self.decode_stages(self.stages)


class EarlyExitScheduler(FeatureReuseScheduler):
    """Between keyframes, recomputes only the earlier stages of the backbone."""

    is_head_checked = False

    def predict_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        logits = super().predict_keyframe(image, depth)
        if not self.is_head_checked:
            self._check_head_reads_earlier_stages(logits)
            self.is_head_checked = True
        return logits

    def _check_head_reads_earlier_stages(self, logits: Tensor) -> None:
        """Raise `InputError` if filling all stages but the last with NaN leaves `logits` unchanged."""
        exit_points = self.backbone.stage_call_indices
        masked_stages = [
            stage if exit_point == max(exit_points) else stage * torch.nan
            for stage, exit_point in zip(self.stages, exit_points, strict=True)
        ]
        if torch.equal(self.decode_stages(masked_stages), logits):
            raise InputError(
                "The head reads only the backbone's last stage, so with this `schedule` the labels would "
                "not change between keyframes. Use 'score-flow' or 'feature-flow'."
            )

    def predict_with_early_exit(self, image: np.ndarray, depth: np.ndarray | None, exit_point: int) -> Tensor:
        """Recompute the stages up to `exit_point` (none for 0), reuse the others, and return the logits."""
        inputs = self.predictor.preprocess_image(image, depth)
        self.stages = self.backbone.refresh_stages(self.stages, inputs, exit_point)
        return self.decode_stages(self.stages)


class ClockworkScheduler(EarlyExitScheduler):
    """The last stage runs once in `every` frames, each earlier one twice as often (Shelhamer et al. 2016)."""

    def predict_non_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor | None:
        period = self.keyframe_interval
        for exit_point in reversed(self.backbone.get_exit_points()):
            if self.keyframe_age % period == 0:
                return self.predict_with_early_exit(image, depth, exit_point)
            period = max(1, period // 2)
        return self.predict_with_early_exit(image, depth, 0)


class AdaptiveClockworkScheduler(EarlyExitScheduler):
    """Skips the last stage until the earlier ones change the fraction `threshold` of a keyframe's labels."""

    def __init__(self, predictor: BasePredictor, every: int = 10, threshold: float = 0.015) -> None:
        super().__init__(predictor, every)
        check_ratio(threshold=threshold)
        self.threshold = threshold

    def predict_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        logits = super().predict_keyframe(image, depth)
        self.keyframe_labels = compute_upsampled_argmax(logits, logits.shape[2:])
        return logits

    def predict_non_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor | None:
        penultimate_exit_point = [0, *self.backbone.get_exit_points()][-2]
        logits = self.predict_with_early_exit(image, depth, penultimate_exit_point)
        changed_mask = compute_upsampled_argmax(logits, logits.shape[2:]) != self.keyframe_labels
        return logits if changed_mask.float().mean() < self.threshold else None


class FeatureFlowScheduler(FeatureReuseScheduler):
    """Warps the keyframe's stage outputs by optical flow (Deep Feature Flow, Zhu et al. 2017).

    A head that also reads the image, as that of `dalab fit` does, gets the current frame.
    """

    def predict_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        self.flow = KeyframeFlow(image)
        return super().predict_keyframe(image, depth)

    def predict_non_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor | None:
        self.flow.append_frame(image)
        stages = []
        for stage, exit_point in zip(self.stages, self.backbone.stage_call_indices, strict=True):
            if exit_point == 0:  # the backbone passes its input through
                stages.append(self.predictor.preprocess_image(image, depth))
            else:
                stages.append(self.flow.warp_to_latest_frame(stage))
        return self.decode_stages(stages)


class TemporalPredictor(KeyframeScheduler):
    """Runs the full network on every frame, and gives its `TemporalNeck` the scene's earlier features."""

    predictor: Predictor

    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor, every=1)

    def start_scene(self) -> None:
        self.past_features: deque[Tensor] = deque(maxlen=self.predictor.adapter.past_frame_count)

    def predict_keyframe(self, image: np.ndarray, depth: np.ndarray | None) -> Tensor:
        adapter = self.predictor.adapter
        with autocast(self.predictor.dtype, self.predictor.device):
            stages = adapter.segmentor.backbone(self.predictor.preprocess_image(image, depth))
            features = adapter.apply_neck(stages, list(self.past_features))
            self.past_features.append(stages[adapter.segmentor.neck.stage])
            return adapter.logits(features)
