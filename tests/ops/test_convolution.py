"""Reformulated convolutions."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab.ops.convolution import apply_dilated_depthwise_conv


@pytest.mark.parametrize(("size", "dilation"), [((12, 18), 6), ((13, 7), 4), ((3, 5), 12)])
def test_dilated_depthwise_matches_conv2d(size, dilation):
    features = torch.randn(2, 5, *size, requires_grad=True)
    weight = torch.randn(5, 1, 3, 3, requires_grad=True)
    bias = torch.randn(5, requires_grad=True)
    expected = F.conv2d(features, weight, bias, padding=dilation, dilation=dilation, groups=5)
    actual = apply_dilated_depthwise_conv(features, weight, bias, dilation)
    assert_close(actual, expected)
    actual_gradients = torch.autograd.grad(actual.square().mean(), (features, weight, bias))
    expected_gradients = torch.autograd.grad(expected.square().mean(), (features, weight, bias))
    assert_close(actual_gradients, expected_gradients)
