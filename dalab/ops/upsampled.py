"""Losses and predictions on bilinearly upsampled logits, without materialising the upsampled logits.

Full-size logits are the largest tensor of a step (160 MB for one Cityscapes frame), and on a CPU each
pass over them is bound by main memory. So only the width is upsampled up front. The height is upsampled
in strips of rows by a matrix product, and each strip is reduced while it is in cache.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import IGNORE_INDEX
from .pixel_losses import STRIP_ELEMENT_COUNT, LossKernel, cross_entropy
from .precision import autocast

Size = Sequence[int]  # (height, width)


def divide_and_round(numerator: int, denominator: int) -> Any:
    """Return `max(1, round(numerator / denominator))` in integer arithmetic, for symbolic sizes too."""
    # The two terms together round half to even, as `round` does.
    first_term = (2 * numerator + 3 * denominator - 1) // (4 * denominator)
    second_term = (2 * numerator + denominator) // (4 * denominator)
    return torch.sym_max(1, first_term + second_term)


def _disable_autocast(tensor: Tensor) -> torch.autocast:
    return autocast(torch.float32, tensor.device)


def resize_features(features: Tensor, size: Size, align_corners: bool) -> Tensor:
    """Resize (B, C, h, w) `features` bilinearly to `size` in their dtype, which autocast would widen."""
    if isinstance(size[0], int) and features.shape[2:] == tuple(size):  # sizes are symbolic during export
        return features
    with _disable_autocast(features):
        return F.interpolate(features, tuple(size), mode="bilinear", align_corners=align_corners)


def _build_interpolation_matrix(
    input_length: int, output_length: int, align_corners: bool, device: torch.device
) -> Tensor:
    """Return the (`output_length`, `input_length`) matrix of linear interpolation."""
    identity = torch.eye(input_length, device=device)[None]
    return F.interpolate(identity, output_length, mode="linear", align_corners=align_corners)[0].T


def _upsample_width(logits: Tensor, sizes: Sequence[Size], align_corners: bool) -> tuple[Tensor, Tensor]:
    """Factor the resizing of (B, C, h, w) `logits` through each of `sizes` into its two axes.

    Returns:
        The logits at the final width as (h, C, B * W), and the (H, h) matrix that resizes the height.
    """
    batch_size, class_count, height, _ = logits.shape
    rows = logits.permute(2, 1, 0, 3).float().reshape(height * class_count, batch_size, -1)
    device = logits.device
    height_matrix = torch.eye(height, device=device)
    for new_height, new_width in sizes:
        if logits.is_cpu:
            rows = F.interpolate(rows, new_width, mode="linear", align_corners=align_corners)
        else:  # CUDA's linear interpolation kernel loops over all rows in each thread
            rows = rows @ _build_interpolation_matrix(rows.shape[-1], new_width, align_corners, device).T
        matrix = _build_interpolation_matrix(len(height_matrix), new_height, align_corners, device)
        height_matrix = matrix @ height_matrix
    return rows.reshape(height, class_count, -1), height_matrix


def _iterate_strips(rows: Tensor, height_matrix: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
    """Yield each strip's output rows, the input rows that it depends on, and its (rows, C, B * W) logits."""
    spans = [(slice(None), slice(None))]
    if rows.is_cpu:
        nonzero_mask = (height_matrix != 0).numpy()
        starts = nonzero_mask.argmax(1)
        stops = nonzero_mask.shape[1] - nonzero_mask[:, ::-1].argmax(1)
        strip_height = max(1, STRIP_ELEMENT_COUNT // rows[0].numel())
        output_spans = [slice(top, top + strip_height) for top in range(0, len(nonzero_mask), strip_height)]
        spans = [(span, slice(starts[span].min(), stops[span].max())) for span in output_spans]
    for output_rows, input_rows in spans:
        strip = height_matrix[output_rows, input_rows] @ rows[input_rows].flatten(1)
        yield output_rows, input_rows, strip.view(-1, *rows.shape[1:])


def _convert_to_strip_layout(maps: Tensor) -> Tensor:
    """Rearrange (B, K, H, W) `maps` as (H, K, B * W)."""
    return maps.permute(2, 1, 0, 3).flatten(2)


def _concatenate_strips(strips: list[Tensor], batch_size: int) -> Tensor:
    """Concatenate (rows, B * W) `strips` into (B, H, W)."""
    rows = torch.cat(strips)
    return rows.view(len(rows), batch_size, -1).transpose(0, 1).contiguous()


def _compute_strip_argmax(strip: Tensor) -> Tensor:
    """Return `strip.argmax(1)` as uint8, overwriting `strip`. torch's CPU argmax is 10x slower."""
    class_count = strip.shape[1]
    reversed_indices = torch.arange(class_count - 1, -1, -1, device=strip.device, dtype=strip.dtype)
    maximum_mask = strip.eq_(strip.amax(1, keepdim=True))
    return (class_count - 1 - maximum_mask.mul_(reversed_indices[:, None]).amax(1)).to(torch.uint8)


@torch.no_grad()
def compute_upsampled_argmax(logits: Tensor, *sizes: Size, align_corners: bool = False) -> Tensor:
    """Predict classes from resized logits. Ties go to the lowest class index.

    Args:
        logits: (B, C, h, w) logits.
        *sizes: The sizes to resize to, in order. The last is (H, W).
        align_corners: As in `F.interpolate`.

    Returns:
        (B, H, W) uint8 class indices.
    """
    if logits.is_cuda:  # a GPU has the bandwidth for full-size maps, and many small kernels slow it down
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
        for size in sizes:
            logits = resize_features(logits, size, align_corners)
        return logits.argmax(1).byte()
    labels = []
    if all(tuple(size) == logits.shape[2:] for size in sizes):  # some heads output full resolution
        strip_height = max(1, STRIP_ELEMENT_COUNT // logits[:, :, 0].numel())
        for strip in _convert_to_strip_layout(logits).split(strip_height):
            strip_copy = strip.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
            labels.append(_compute_strip_argmax(strip_copy))
    else:
        with _disable_autocast(logits):
            for _, _, strip in _iterate_strips(*_upsample_width(logits, sizes, align_corners)):
                labels.append(_compute_strip_argmax(strip))
    return _concatenate_strips(labels, len(logits))


@torch.no_grad()
def compute_upsampled_confidence(
    logits: Tensor, size: Size, align_corners: bool = False
) -> tuple[Tensor, Tensor]:
    """Compute the maximum softmax probability of resized logits, and its class.

    Args:
        logits: (B, C, h, w) logits.
        size: (H, W) to resize to.
        align_corners: As in `F.interpolate`.

    Returns:
        (B, H, W) float32 probabilities and (B, H, W) uint8 class indices.
    """
    confidences = []
    labels = []
    with _disable_autocast(logits):
        for _, _, strip in _iterate_strips(*_upsample_width(logits, [size], align_corners)):
            confidences.append(strip.softmax(1).amax(1))
            labels.append(_compute_strip_argmax(strip))
    return _concatenate_strips(confidences, len(logits)), _concatenate_strips(labels, len(logits))


class _StripLoss(torch.autograd.Function):
    """Weighted sum of a kernel's losses. The forward pass also accumulates the gradient, at input size."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, height_matrix: Tensor, targets: Tensor, weight: Tensor, kernel: LossKernel
    ) -> Tensor:
        total = rows.new_zeros(())
        gradient = torch.zeros_like(rows)
        for output_rows, input_rows, strip in _iterate_strips(rows, height_matrix):
            losses, strip_gradient = kernel(strip, targets[output_rows])
            total += (losses * weight[output_rows]).sum()
            strip_gradient = strip_gradient.mul_(weight[output_rows]).flatten(1)
            gradient[input_rows].flatten(1).addmm_(height_matrix[output_rows, input_rows].T, strip_gradient)
        ctx.save_for_backward(gradient)
        return total

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None, None, None]:
        return ctx.saved_tensors[0] * grad_output, None, None, None, None


def upsampled_loss(
    kernel: LossKernel, logits: Tensor, targets: Tensor, weight: Tensor, align_corners: bool
) -> Tensor:
    """Compute the weighted sum of a per-pixel loss on logits upsampled to the size of the targets.

    Args:
        kernel: The per-pixel loss and its gradient.
        logits: (B, C, h, w) logits.
        targets: (B, K, H, W) class indices for `kernel`.
        weight: (B, H, W) pixel weights.
        align_corners: As in `F.interpolate`.
    """
    with _disable_autocast(logits):
        rows, height_matrix = _upsample_width(logits, [weight.shape[-2:]], align_corners)
        target_rows = _convert_to_strip_layout(targets)
        weight_rows = _convert_to_strip_layout(weight[:, None]).float()
        return _StripLoss.apply(rows, height_matrix, target_rows, weight_rows, kernel)


def upsampled_cross_entropy(
    logits: Tensor, label: Tensor, weight: Tensor, align_corners: bool = False
) -> Tensor:
    """Compute the mean weighted cross-entropy of logits upsampled to the size of the label.

    Args:
        logits: (B, C, h, w) logits.
        label: (B, H, W) class indices. Ignored pixels have zero loss, but count in the mean.
        weight: (B, H, W) pixel weights.
        align_corners: As in `F.interpolate`.
    """
    valid_mask = label != IGNORE_INDEX
    targets = (label * valid_mask)[:, None]
    return upsampled_loss(cross_entropy, logits, targets, weight * valid_mask, align_corners) / label.numel()
