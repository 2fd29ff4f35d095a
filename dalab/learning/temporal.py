"""Parts for training on video frames."""

from dataclasses import replace
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor

from ..ops.precision import autocast
from ..ops.probabilities import pool_to_grid
from ..ops.warping import warp_maps
from ..utils.errors import InputError, check_count, check_ratio
from .batch import Batch
from .objectives import Unsupervised
from .part import find_training_batch_norms
from .step import Step
from .views import View


@MODELS.register_module()
class TemporalConsistency(Unsupervised):
    """Consistency of the predictions on neighbouring frames under optical flow (after Liu et al. 2020).

    The loss is the mean of V * |p - warp(p')|^2 at the decode head's resolution, where p and p' are the
    probabilities of the two frames. V is exp(-|I - warp(I')|) on the standardised images, times the flow
    confidence. It takes no views, because they would invalidate the flow.

    Args:
        stream: The name of a `PairStream`.
        weight: The factor on the loss.
        ramp_steps: The length of the ramp-up, as in `Objective`.
    """

    def __init__(self, stream: str, weight: float = 1.0, ramp_steps: int = 0) -> None:
        super().__init__(stream, weight=weight, ramp_steps=ramp_steps)

    def prepare_batch(self, step: Step) -> Batch:
        """Return the stream's batch with a (2 * B, 3, H, W) `image`: the frames, then their neighbours."""
        batch = step.batches[self.stream]
        if batch.neighbour is None:
            raise InputError(f"TemporalConsistency needs streams.{self.stream}.type='PairStream'.")
        if step.student.depth_planes:
            raise InputError("TemporalConsistency cannot train an RGB-D segmentor: neighbours have no depth.")
        return batch.with_image(torch.cat([batch.image, batch.neighbour]))

    def forward(self, step: Step) -> dict[str, Tensor]:
        # Batch normalisation runs in evaluation mode, because one clip would bias its running statistics.
        batch_norms = find_training_batch_norms(step.student.segmentor)
        try:
            for batch_norm in batch_norms:
                batch_norm.eval()
            return super().forward(step)
        finally:
            for batch_norm in batch_norms:
                batch_norm.train()

    def losses(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        assert batch.flow is not None
        logits = step.student.logits(features)
        step.add_visualization(self.get_title(), batch, logits)
        with autocast(torch.float32, logits.device):
            flow = batch.flow[:, :2]
            flow_confidence = batch.flow[:, 2:]
            image, neighbour = step.student.normalize_image(batch.image).chunk(2)
            photometric_error = (image - warp_maps(neighbour, flow)).abs().mean(1, keepdim=True)
            visibility = photometric_error.neg().exp() * flow_confidence
            weight = pool_to_grid(visibility[:, 0] * batch.weight, logits.shape[2:])
            probabilities, neighbour_probabilities = logits.float().softmax(1).chunk(2)
            difference = probabilities - warp_maps(neighbour_probabilities, flow)
            return {"loss_temporal": (weight * difference.square().sum(1, keepdim=True)).mean()}


@MODELS.register_module()
class ReplaceFrames(View):
    """Replaces past frames of a clip with those of another clip in the batch (Noisy-LSTM).

    A temporal neck thus learns to ignore unreliable frames. With a batch size of 1, the replacement is
    uniform noise. The stream must be a `ClipStream`.

    Args:
        probability: The probability for each past frame.
        most: The maximum number of replaced frames in a clip.
    """

    def __init__(self, probability: float = 0.5, most: int = 2) -> None:
        super().__init__()
        check_ratio(probability=probability)
        check_count(0, most=most)
        self.probability = probability
        self.max_frame_count = most

    def forward(self, batch: Batch, step: Step) -> Batch:
        if batch.past is None:
            raise InputError("ReplaceFrames needs a stream of type ClipStream.")
        random_values = torch.rand_like(batch.past[:, ::3, 0, 0])  # (B, T)
        ranks = random_values.argsort(1).argsort(1)
        is_replaced = (random_values < self.probability) & (ranks < self.max_frame_count)
        replacements = batch.past.roll(1, 0) if len(batch) > 1 else torch.rand_like(batch.past)
        channel_mask = is_replaced.repeat_interleave(3, 1)[..., None, None]
        return replace(batch, past=torch.where(channel_mask, replacements, batch.past))
