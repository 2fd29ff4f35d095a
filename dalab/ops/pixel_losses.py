"""Per-pixel loss kernels that also return their gradient, so that each strip of logits is read once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

STRIP_ELEMENT_COUNT = 2**19  # 2 MB of float32: fits in cache, and is large enough to parallelise

# Maps float32 (N, C, ...) logits and (N, K, ...) target classes, the pixel's own class first, to
# (N, 1, ...) losses and their (N, C, ...) gradient with respect to the logits.
LossKernel = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def cross_entropy(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """`LossKernel` of the cross-entropy with each pixel's first target."""
    label = targets[:, :1].long()
    log_probability = logits.log_softmax(1)
    losses = log_probability.gather(1, label).neg_()
    return losses, log_probability.exp_().scatter_add_(1, label, torch.full_like(losses, -1))


def focal_cross_entropy(logits: Tensor, targets: Tensor, gamma: float) -> tuple[Tensor, Tensor]:
    """`LossKernel` of the cross-entropy times exp(`gamma` (1 - p)), where p is the target's probability.

    The factor is treated as a constant in the gradient.
    """
    losses, gradient = cross_entropy(logits, targets)
    factor = (-gamma * (-losses).expm1()).exp()
    return losses * factor, gradient.mul_(factor)


def _compute_union_cross_entropy(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    log_probability = logits.log_softmax(1)
    target_log_probability = torch.full_like(log_probability, -torch.inf).scatter_(1, targets.long(), 0.0)
    conditional_probability = target_log_probability.add_(log_probability).softmax(1)
    # The sum equals its largest term divided by that term's fraction of it. Neither can underflow.
    losses = conditional_probability.amax(1, keepdim=True).log_()
    losses.sub_(target_log_probability.amax(1, keepdim=True))
    return losses, log_probability.exp_().sub_(conditional_probability)


def relaxed_cross_entropy(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """`LossKernel` of -log of the summed probability of the distinct targets, for (N, C, M) `logits`."""
    if logits.is_cpu:  # indexing the few boundary pixels is faster on a CPU, but would stall a GPU
        rows, columns = (targets.amax(1) != targets.amin(1)).nonzero(as_tuple=True)
        if len(rows) < targets[:, 0].numel() / 3:
            losses, gradient = cross_entropy(logits, targets)
            index = (rows, slice(None), columns)
            losses[index], gradient[index] = _compute_union_cross_entropy(logits[index], targets[index])
            return losses, gradient
    return _compute_union_cross_entropy(logits, targets)


class _PixelLosses(torch.autograd.Function):
    """A kernel's unreduced losses of (B, C, M) logits, computed in cache-sized strips on a CPU."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, kernel: LossKernel) -> Tensor:
        if logits.is_cpu:
            losses = torch.empty(len(logits), 1, logits.shape[2])
            gradient = torch.empty(logits.shape)
            strip_length = max(1, STRIP_ELEMENT_COUNT // logits.shape[:2].numel())
            for start in range(0, logits.shape[2], strip_length):
                strip = (..., slice(start, start + strip_length))
                losses[strip], gradient[strip] = kernel(logits[strip].float(), targets[strip])
        else:
            losses, gradient = kernel(logits.float(), targets)
        ctx.save_for_backward(gradient)
        return losses

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0] * grad_output, None, None


def compute_pixel_losses(kernel: LossKernel, logits: Tensor, targets: Tensor) -> Tensor:
    """Return the (B, H, W) float32 losses of `kernel` on (B, C, H, W) `logits` and (B, K, H, W) `targets`."""
    return _PixelLosses.apply(logits.flatten(2), targets.flatten(2), kernel).view(targets[:, 0].shape)
