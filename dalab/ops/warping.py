"""Backward warping by optical flow."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def warp_maps(maps: Tensor, flow: Tensor, size: Sequence[int] | None = None) -> Tensor:
    """Sample `maps` bilinearly at the coordinates that `flow` points to, replicating the border.

    Args:
        maps: (B, C, h, w) values.
        flow: (B, 2, H, W) displacements in x, then y, in pixels of the flow's own resolution.
        size: The output's (height, width). Defaults to (h, w).

    Returns:
        (B, C, *size) values in the dtype of `maps`.
    """
    height, width = size or maps.shape[2:]
    displacement = F.interpolate(flow, (height, width), mode="bilinear")
    columns = torch.arange(width, device=maps.device)
    rows = torch.arange(height, device=maps.device)[:, None]
    # `grid_sample` takes coordinates from -1 to 1. They stay in float32, because bfloat16 cannot
    # distinguish adjacent pixels.
    x = (2 * columns + 1) / width + displacement[:, 0] * (2 / flow.shape[3])
    y = (2 * rows + 1) / height + displacement[:, 1] * (2 / flow.shape[2])
    grid = torch.stack([x, y], -1) - 1
    return F.grid_sample(maps.float(), grid, padding_mode="border", align_corners=False).to(maps.dtype)
