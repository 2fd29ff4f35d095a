"""Maps and reductions derived from (B, C, H, W) logits or probabilities."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def compute_self_information(logits: Tensor) -> Tensor:
    """Return the weighted self-information -p log p / log C of (B, C, H, W) `logits`, in their shape.

    Its sum over the classes is the normalised entropy, from 0 to 1.
    """
    log_probability = logits.float().log_softmax(1)
    return log_probability.exp() * log_probability / -math.log(logits.shape[1])


def pool_to_grid(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Average-pool (B, H, W) `maps` to float32 (B, 1, *size)."""
    return F.adaptive_avg_pool2d(maps[:, None].float(), (size[0], size[1]))


def weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    """Compute the mean of a low-resolution map under full-resolution pixel weights.

    Args:
        values: (B, 1, h, w) values, such as a loss at the resolution of the logits.
        weight: (B, H, W) pixel weights, such as `Batch.weight`. They are average-pooled to (h, w).

    Returns:
        A scalar, which is 0 if all weights are 0.
    """
    pooled_weight = pool_to_grid(weight, values.shape[2:])
    return (values * pooled_weight).sum() / pooled_weight.sum().clamp_min(1e-6)


def compute_edge_strength(probabilities: Tensor) -> Tensor:
    """Return the (B, 1, H, W) gradient magnitude of smoothed (B, C, H, W) `probabilities`.

    It is scaled to 1 next to a straight boundary between two classes.
    """
    smoothed = F.pad(probabilities, (2,) * 4, mode="replicate")
    for axis in (2, 3):  # the separable binomial filter [1, 2, 1] / 4
        length = smoothed.shape[axis] - 2
        previous, centre, following = (smoothed.narrow(axis, start, length) for start in range(3))
        smoothed = (previous + 2 * centre + following) / 4
    gradient_y = smoothed[..., 2:, 1:-1] - smoothed[..., :-2, 1:-1]
    gradient_x = smoothed[..., 1:-1, 2:] - smoothed[..., 1:-1, :-2]
    magnitude = torch.sqrt((gradient_y.square() + gradient_x.square()).sum(1, keepdim=True) + 1e-8)
    # At a boundary, the central difference is 3/4 in each of the two classes.
    return magnitude / (0.75 * 2**0.5)
