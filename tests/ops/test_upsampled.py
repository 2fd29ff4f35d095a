"""Fused upsampling, compared with resizing first."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab.ops import upsampled


@pytest.fixture(params=range(8))
def resize_case(request, device, monkeypatch):
    """Return random logits, an output size and `align_corners`, and set a random strip height."""
    generator = np.random.default_rng(request.param)
    monkeypatch.setattr(upsampled, "STRIP_ELEMENT_COUNT", int(generator.choice([1, 2000, 2**18])))
    logits_shape = generator.integers([1, 2, 1, 1], [4, 20, 15, 15]).tolist()
    logits = 3 * torch.randn(*logits_shape, device=device)
    output_size = tuple(generator.integers(1, 50, 2).tolist())
    align_corners = request.param % 2 == 1
    return logits, output_size, align_corners


def resize_bilinear(logits, size, align_corners):
    return F.interpolate(logits, size, mode="bilinear", align_corners=align_corners)


def test_cross_entropy_and_gradient_match_torch(resize_case):
    logits, size, align_corners = resize_case
    label = torch.randint(logits.shape[1], (len(logits), *size), device=logits.device)
    label[torch.rand(label.shape) < 0.3] = 255
    weight = torch.rand(label.shape, device=logits.device)
    logits.requires_grad_()
    resized_logits = resize_bilinear(logits, size, align_corners)
    pixel_losses = F.cross_entropy(resized_logits, label, ignore_index=255, reduction="none")
    expected = (pixel_losses * weight).mean()
    actual = upsampled.upsampled_cross_entropy(logits, label.byte(), weight, align_corners)
    assert_close(actual, expected)
    actual_gradient = torch.autograd.grad(3 * actual, logits)[0]
    expected_gradient = torch.autograd.grad(3 * expected, logits)[0]
    assert_close(actual_gradient, expected_gradient)


def test_cross_entropy_is_zero_if_all_ignored_and_finite_on_extreme_logits(device):
    logits = (1e4 * torch.randn(2, 5, 4, 4, device=device)).bfloat16().requires_grad_()
    weight = torch.ones(2, 16, 16, device=device)
    assert upsampled.upsampled_cross_entropy(logits, torch.full_like(weight, 255).byte(), weight) == 0
    with torch.autocast(device.type, torch.bfloat16):
        loss = upsampled.upsampled_cross_entropy(logits, torch.zeros_like(weight).byte(), weight)
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss.isfinite()
    assert logits.grad.isfinite().all()


def test_argmax_and_confidence_match_torch(resize_case):
    logits, size, align_corners = resize_case
    confidence, label = upsampled.compute_upsampled_confidence(logits, size, align_corners)
    resized_logits = resize_bilinear(logits, size, align_corners)
    expected = resized_logits.softmax(1).max(1)
    assert_close(confidence, expected.values, atol=1e-4, rtol=0)
    assert (label == expected.indices).float().mean() > 0.999
    expected_two_step_label = resize_bilinear(resized_logits, (33, 47), align_corners).argmax(1)
    two_step_label = upsampled.compute_upsampled_argmax(logits, size, (33, 47), align_corners=align_corners)
    assert (two_step_label == expected_two_step_label).float().mean() > 0.999


def test_argmax_ties_select_lowest_class_index(device):
    logits = torch.tensor([0.0, 2, 2, 1], device=device).view(1, 4, 1, 1)
    assert (upsampled.compute_upsampled_argmax(logits, (3, 3)) == 1).all()
