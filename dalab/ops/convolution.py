"""Convolutions reformulated to use faster library kernels."""

import torch.nn.functional as F
from torch import Tensor


def apply_dilated_depthwise_conv(
    features: Tensor, weight: Tensor, bias: Tensor | None, dilation: int
) -> Tensor:
    """Apply a size-preserving dilated 3x3 depthwise convolution by space-to-batch.

    Pixels that lie `dilation` apart form a subimage on which the convolution is undilated. The
    libraries have a fast channels-last kernel only for that case.

    Args:
        features: (B, C, H, W) input, preferably channels-last.
        weight: (C, 1, 3, 3) kernels.
        bias: (C,) bias, or None.
        dilation: The dilation and zero padding of both axes.

    Returns:
        (B, C, H, W) channels-last output.
    """
    batch_size, channels, height, width = features.shape
    row_count = -(-height // dilation)
    column_count = -(-width // dilation)
    grid = F.pad(features.permute(0, 2, 3, 1), (0, 0, 0, -width % dilation, 0, -height % dilation))
    grid = grid.reshape(batch_size, row_count, dilation, column_count, dilation, channels)
    subimages = grid.permute(0, 2, 4, 1, 3, 5).reshape(-1, row_count, column_count, channels)
    subimages = F.conv2d(subimages.permute(0, 3, 1, 2), weight, bias, padding=1, groups=channels)
    subimages = subimages.permute(0, 2, 3, 1)
    grid = subimages.reshape(batch_size, dilation, dilation, row_count, column_count, channels)
    grid = grid.permute(0, 3, 1, 4, 2, 5)
    padded = grid.reshape(batch_size, row_count * dilation, column_count * dilation, channels)
    return padded[:, :height, :width].contiguous().permute(0, 3, 1, 2)
