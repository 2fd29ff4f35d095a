"""Depth maps on the device, always as inverse depth in 1/m, so that the sky is 0 and not infinite."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

# 4 m, about the nearest road surface visible to a vehicle's camera. Relative depth is scaled to it.
NEAR_INVERSE_DEPTH = 0.25
# DepthMix's margin, which Hoyer et al. specify for maps scaled to [0, 1].
DEPTH_MIX_MARGIN = 0.03 * NEAR_INVERSE_DEPTH
# The value with which MMSegmentation's preprocessor pads depth maps.
MMSEG_PADDING_VALUE = 255


def unpack_depth(packed: Tensor) -> Tensor:
    """Convert the output of `pack_depth` to depth planes.

    Args:
        packed: (B, H, W) maps, or (B, H, W, 4) with HHA. A set sign bit marks a hole.

    Returns:
        (B, 2 or 5, H, W) float32 planes: inverse depth with holes filled, the validity mask (1 where
        depth was measured), and the three HHA planes, which are 0 in holes.
    """
    planes = (packed[:, None] if packed.ndim == 3 else packed.permute(0, 3, 1, 2)).float()
    signed_depth = planes[:, :1].where(planes[:, :1] < MMSEG_PADDING_VALUE, -0.0)
    valid_mask = (~signed_depth.signbit()).float()
    return torch.cat([signed_depth.abs(), valid_mask, planes[:, 1:] * valid_mask], 1)


def encode_depth(depth: Tensor) -> Tensor:
    """Convert the planes of `unpack_depth` to a roughly standardised (B, 1, H, W) network input.

    The scale is logarithmic, so that distant objects remain distinguishable. Holes are 0, so that an
    image without depth barely shifts the batch statistics.
    """
    return ((depth[:, :1] + 0.01).log() + 3) * depth[:, 1:2]


def resize_depth(depth: Tensor, size: Sequence[int]) -> Tensor:
    """Resize (B, C, H, W) depth planes to `size` by nearest neighbour, which never blends surfaces."""
    return F.interpolate(depth, (size[0], size[1]), mode="nearest-exact")


def compute_occlusion_mask(donor_depth: Tensor, recipient_depth: Tensor, margin: Tensor | float) -> Tensor:
    """Return the mask of pixels where the donor occludes the recipient.

    Args:
        donor_depth: Inverse depth of the image that is pasted.
        recipient_depth: Inverse depth of the image that it is pasted onto, of the same shape.
        margin: The donor also occludes where its inverse depth is lower by at most this value.
    """
    return donor_depth >= recipient_depth - margin


def compute_geometry_distances(query_depth: Tensor, candidate_depth: Tensor) -> Tensor:
    """Compute pairwise distances between scene geometries (Hoyer et al. 2023).

    The top and bottom rows are excluded, because they show rectification artefacts and the ego vehicle.

    Args:
        query_depth: (A, H, W) inverse depth.
        candidate_depth: (B, H, W) inverse depth.

    Returns:
        (A, B) mean absolute differences of log inverse depth.
    """
    height = query_depth.shape[1]
    rows = slice(height * 80 // 512, height * 412 // 512 + 1, 4)
    queries = (query_depth[:, rows, ::4] / NEAR_INVERSE_DEPTH).log1p().flatten(1)
    candidates = (candidate_depth[:, rows, ::4] / NEAR_INVERSE_DEPTH).log1p().flatten(1)
    return (queries[:, None] - candidates).abs().mean(2)


def berhu_loss(prediction: Tensor, depth: Tensor) -> Tensor:
    """Compute the mean reverse Huber loss (Laina et al. 2016), in units of `NEAR_INVERSE_DEPTH`.

    Args:
        prediction: (B, 1, h, w) inverse depth.
        depth: (B, 2 or 5, H, W) planes of `unpack_depth`. Holes are excluded.
    """
    target = resize_depth(depth[:, :2], prediction.shape[2:])
    valid_mask = target[:, 1:]
    error = (prediction.float() - target[:, :1]).abs() * valid_mask / NEAR_INVERSE_DEPTH
    threshold = (0.2 * error.detach().max()).clamp_min(1e-6)
    losses = error.where(error <= threshold, (error.square() + threshold.square()) / (2 * threshold))
    return losses.sum() / valid_mask.sum().clamp_min(1)


def edge_aware_smoothness_loss(maps: Tensor, guide: Tensor, valid_mask: Tensor) -> Tensor:
    """Compute the mean of |gradient of `maps`| * exp(-|gradient of `guide`|), summed over both axes.

    Args:
        maps: (B, C, H, W) values to smooth.
        guide: (B, K, H, W) values whose edges permit discontinuities.
        valid_mask: (B, 1, H, W). A difference counts only if both of its pixels are valid.
    """
    total = maps.new_zeros(())
    for axis in (2, 3):
        length = maps.shape[axis] - 1
        pair_mask = valid_mask.narrow(axis, 0, length) * valid_mask.narrow(axis, 1, length)
        weight = pair_mask * guide.diff(dim=axis).abs().mean(1, keepdim=True).neg().exp()
        gradient = maps.diff(dim=axis).abs().mean(1, keepdim=True)
        total = total + (gradient * weight).sum() / pair_mask.sum().clamp_min(1)
    return total
