"""The labeler of SAC: multi-scale fusion of the teacher's predictions, with class-wise thresholds."""

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from ..models import Adapter
from ..ops import IGNORE_INDEX
from ..ops.masks import gather_by_class
from ..ops.precision import autocast
from ..ops.upsampled import resize_features
from ..utils.errors import InputError, check_count, check_ratio
from .batch import Batch
from .part import Part
from .step import Step


def _resample_maps(
    maps: Tensor, scale: Tensor, shift: Tensor, mode: str = "bilinear", padding_mode: str = "border"
) -> Tensor:
    """Sample (N, C, H, W) maps at `scale` * coordinates + `shift`, with coordinates from -1 to 1.

    `scale` and `shift` are (N, 2), in the order x, y.
    """
    height, width = maps.shape[2:]
    x = (2 * torch.arange(width, device=maps.device) + 1) / width - 1
    y = (2 * torch.arange(height, device=maps.device) + 1) / height - 1
    coordinates = torch.stack([x.expand(height, -1), y[:, None].expand(-1, width)], 2)
    grid = coordinates * scale[:, None, None] + shift[:, None, None]
    return F.grid_sample(maps, grid, mode, padding_mode, align_corners=False)


@MODELS.register_module()
class MultiViewLabeler(Part):
    """Pseudo-labels from multi-scale fusion with class-wise thresholds (SAC, Araslanov and Roth 2021).

    Each image becomes `count` views: the full image, then upsampled crops, each randomly flipped. The
    result is a batch of B * `count` views. The teacher's probabilities m are averaged where views overlap.
    The class prior chi is an EMA of the teacher's mean probabilities. A pixel of class c is labelled if
    m > max(`floor`, `peak_share` * (1 - exp(-chi / `rarity`)) * max m), where the maximum is over that
    class in the view. Its weight is m * (1 - chi) ^ `focus`.

    Args:
        count: The number of views of each image.
        crops: The range of a crop's side length, as a fraction of the image's.
        floor: The minimum threshold.
        peak_share: The threshold of a frequent class, as a fraction of its maximum probability.
        rarity: The class prior below which the threshold decreases.
        focus: The exponent of the focal weight.
        decay: The EMA decay of the class prior.
    """

    prior: Tensor  # (C,)

    def __init__(
        self,
        count: int = 4,
        crops: tuple[float, float] = (0.5, 1.0),
        floor: float = 0.2,
        peak_share: float = 0.75,
        rarity: float = 0.001,
        focus: float = 3.0,
        decay: float = 0.99,
    ) -> None:
        super().__init__()
        check_count(1, count=count)
        check_ratio(floor=floor, peak_share=peak_share, decay=decay)
        if not 0 < crops[0] <= crops[1] <= 1:
            raise InputError(f"`crops` must be (min, max) with 0 < min <= max <= 1, but got {crops}.")
        if rarity <= 0:
            raise InputError(f"`rarity` must be positive, but got {rarity}.")
        self.count = count
        self.crops = crops
        self.floor = floor
        self.peak_share = peak_share
        self.rarity = rarity
        self.focus = focus
        self.decay = decay

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        self.register_buffer("prior", torch.zeros(len(class_names)))

    def statistics(self) -> list[Tensor]:
        return [self.prior]

    def sample_transforms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the scale and the shift from view to image coordinates, each as (B * count, 2)."""
        side_length = batch.image.new_empty(len(batch), self.count, 1).uniform_(*self.crops)
        side_length[:, 0].fill_(1)
        side_length = side_length.flatten(0, 1)
        is_flipped = torch.rand_like(side_length) < 0.5
        scale = torch.cat([torch.where(is_flipped, -side_length, side_length), side_length], 1)
        shift = (1 - side_length) * side_length.new_empty(len(side_length), 2).uniform_(-1, 1)
        return scale, shift

    def forward(self, teacher: Adapter, batch: Batch, step: Step) -> Batch:
        scale, shift = self.sample_transforms(batch)

        def extract_views(maps: Tensor, mode: str = "bilinear") -> Tensor:
            return _resample_maps(maps.repeat_interleave(self.count, 0), scale, shift, mode)

        image = extract_views(batch.image)
        # Interpolation across a depth edge would give a depth that belongs to neither surface.
        depth = None if batch.depth is None else extract_views(batch.depth, "nearest")
        logits = teacher.logits(teacher.extract_features(image, depth)).float()
        with autocast(torch.float32, image.device):
            valid_mask = (extract_views(batch.weight[:, None]) > 0.5).float()
            probabilities = resize_features(logits, image.shape[2:], teacher.align_corners).softmax(1)
            probabilities = probabilities * valid_mask
            batch_prior = probabilities.sum((0, 2, 3)) / valid_mask.sum().clamp_min(1)
            self.prior.lerp_(batch_prior, torch.where(step.index > 0, 1 - self.decay, 1.0))
            fused = _resample_maps(probabilities, 1 / scale, -shift / scale, padding_mode="zeros")
            fused = fused.unflatten(0, (-1, self.count)).sum(1)
            # Each view's probabilities sum to 1, so the sum over classes counts the views of a pixel.
            fused = fused / fused.sum(1, keepdim=True).clamp_min(1e-6)
            confidence, label = extract_views(fused).max(1)
            confidence = confidence * valid_mask[:, 0]
        thresholds = self.compute_thresholds(confidence, label)
        confident_mask = confidence > thresholds.gather(1, label.flatten(1)).view_as(label)
        focal_weight = gather_by_class((1 - self.prior) ** self.focus, label)
        weight = confident_mask * confidence * focal_weight
        return Batch(image, label.where(confident_mask, IGNORE_INDEX).byte(), weight, depth=depth)

    def compute_thresholds(self, confidence: Tensor, label: Tensor) -> Tensor:
        """Return the (N, C) threshold of each view and class, given (N, H, W) confidences and labels."""
        row_maxima = confidence.new_zeros(*label.shape[:2], len(self.prior))
        max_confidence = row_maxima.scatter_reduce_(2, label, confidence, "amax").amax(1)
        prior_factor = -(-self.prior / self.rarity).expm1()
        return (self.peak_share * prior_factor * max_confidence).clamp_min(self.floor)
