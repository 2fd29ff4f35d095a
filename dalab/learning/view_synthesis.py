"""Self-supervised monocular depth estimation from video, with any segmentor as the network."""

from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from ..models import Adapter
from ..ops.depth import edge_aware_smoothness_loss
from ..ops.precision import autocast
from ..ops.view_synthesis import compute_photometric_error, compute_sampling_grid, solve_motion
from ..utils.errors import InputError, check_count
from .batch import Batch
from .objectives import Objective
from .step import Step

DEPTH_CLASSES = ["far", "near"]


def compute_relative_depth(logits: Tensor) -> Tensor:
    """Convert (B, 2, h, w) logits of `DEPTH_CLASSES` to (B, 1, h, w) inverse depth up to a scale factor.

    The result is the probability of `near`, with a flat ground plane as the prior. The prior is needed
    because convolutions have little information about the image row, and optimisation of the photometric
    error from a constant depth map often ends in a poor local minimum.
    """
    rows = torch.linspace(0, 1, logits.shape[2], device=logits.device)[:, None]
    ground_prior = 0.05 + 0.8 * (rows - 0.5).relu()
    return (logits.float().diff(dim=1) + ground_prior.logit()).sigmoid()


def _ground_plane_loss(inverse_depth: Tensor) -> Tensor:
    """Penalise pixels in the bottom rows that are farther than the row above or than their row's mean.

    Textureless road has the lowest photometric error if it does not move, which means infinite depth.
    """
    first_row = inverse_depth.shape[2] * 3 // 5
    log_inverse_depth = inverse_depth[:, :, first_row:].clamp_min(1e-3).log()
    vertical_loss = log_inverse_depth.diff(dim=2).neg().relu().sum(2).mean()
    horizontal_loss = (log_inverse_depth.mean(3, keepdim=True) - log_inverse_depth - 0.25).relu().mean()
    return vertical_loss + horizontal_loss


def _reprojection_loss(
    inverse_depth: Tensor, motion: Tensor, image: Tensor, neighbour: Tensor, weight: Tensor
) -> Tensor:
    """Return the mean photometric error of `neighbour` warped to `image`, under (B, 1, H, W) weights."""
    grid = compute_sampling_grid(inverse_depth, motion)
    reconstruction = F.grid_sample(neighbour, grid, padding_mode="border", align_corners=False)
    in_bounds_mask = grid.detach().abs().amax(-1) < 1
    weight = weight * in_bounds_mask[:, None]
    return (compute_photometric_error(image, reconstruction) * weight).sum() / weight.sum().clamp_min(1)


def _second_order_smoothness_loss(inverse_depth: Tensor, image: Tensor, weight: Tensor) -> Tensor:
    """Return the edge-aware smoothness of the depth gradients.

    Unlike first-order smoothness, it is 0 on planes, so it does not push textureless road to one depth.
    """
    gradients = torch.cat([inverse_depth.diff(dim=2)[..., 1:], inverse_depth.diff(dim=3)[..., 1:, :]], 1)
    return edge_aware_smoothness_loss(gradients, image[..., 1:, 1:], weight[..., 1:, 1:])


@MODELS.register_module()
class ViewSynthesis(Objective):
    """Self-supervised depth estimation by view synthesis (Zhou et al. 2017).

    Each frame is reconstructed from its neighbour with the student's depth. The camera motion is solved
    from the optical flow, so there is no pose network. The losses are the photometric error, weighted by
    the flow confidence, edge-aware smoothness, and a ground-plane prior. The config's `classes` must be
    `["far", "near"]`.

    Args:
        stream: The name of a `PairStream`.
        smoothness: The factor on the smoothness loss.
        ground: The factor on the ground-plane prior, which penalises far pixels in the bottom rows. Crops
            should therefore have the full height of the frames.
        levels: The number of image pyramid levels, each of half the previous resolution.
        weight: The factor on all losses.
    """

    def __init__(
        self, stream: str, smoothness: float = 0.3, ground: float = 0.1, levels: int = 3, weight: float = 1.0
    ) -> None:
        super().__init__(stream, weight=weight)
        check_count(1, 6, levels=levels)
        self.smoothness = smoothness
        self.ground = ground
        self.levels = levels

    def get_pseudo_label_streams(self) -> set[str]:
        return set()

    def attach(self, student: Adapter, class_names: list[str]) -> None:
        if class_names != DEPTH_CLASSES:
            raise InputError(f"ViewSynthesis needs `classes = {DEPTH_CLASSES}`, but got {class_names}.")

    def losses(self, features: Any, batch: Batch, step: Step) -> dict[str, Tensor]:
        if batch.neighbour is None or batch.flow is None:
            raise InputError(f"ViewSynthesis needs streams.{self.stream}.type='PairStream'.")
        logits = step.student.logits(features)
        with autocast(torch.float32, logits.device):
            inverse_depth = compute_relative_depth(logits)
            inverse_depth = F.interpolate(inverse_depth, batch.image.shape[2:], mode="bilinear")
            step.add_visualization(self.get_title(), batch)
            depth_image = inverse_depth.detach().expand_as(batch.image)
            step.add_visualization("inverse depth", batch.with_image(depth_image))

            inverse_depth = inverse_depth / inverse_depth.mean((2, 3), keepdim=True).clamp_min(1e-6)
            weight = batch.weight[:, None]
            flow_confidence = batch.flow[:, 2:]
            motion = solve_motion(inverse_depth, batch.flow[:, :2], flow_confidence * weight)
            ground_loss = _ground_plane_loss(inverse_depth)

            level_maps = [inverse_depth, batch.image, batch.neighbour, weight, flow_confidence]
            photometric_losses = []
            smoothness_losses = []
            for level in range(self.levels):
                if level > 0:
                    level_maps = [F.avg_pool2d(maps, 2) for maps in level_maps]
                inverse_depth, image, neighbour, weight, flow_confidence = level_maps
                photometric_losses.append(
                    _reprojection_loss(inverse_depth, motion, image, neighbour, weight * flow_confidence)
                )
                smoothness_loss = _second_order_smoothness_loss(inverse_depth, image, weight)
                smoothness_losses.append(smoothness_loss / 2**level)
            return {
                "loss_photometric": torch.stack(photometric_losses).mean(),
                "loss_smoothness": self.smoothness * torch.stack(smoothness_losses).mean(),
                "loss_ground": self.ground * ground_loss,
            }
