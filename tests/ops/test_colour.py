"""Photometric transforms, compared with reference implementations."""

import colorsys

import numpy as np
import pytest
import scipy.ndimage
import torch
from torch.testing import assert_close

from dalab.ops.colour import adjust_hue_saturation, apply_gaussian_blur


def test_hue_and_saturation_match_colorsys(device):
    image = torch.rand(2, 3, 6, 7)
    image[:, :, 0, :4] = torch.tensor([[0, 1, 0.5, 0], [0, 1, 0.5, 1], [0, 1, 0.5, 1]])  # greys and cyan
    hue_shifts = [0.17, -0.4]
    saturation_factors = [1.3, 0.6]
    actual = adjust_hue_saturation(
        image.to(device),
        torch.tensor(hue_shifts, device=device),
        torch.tensor(saturation_factors, device=device),
    ).cpu()
    for index, y, x in np.ndindex(2, 6, 7):
        hue, saturation, value = colorsys.rgb_to_hsv(*image[index, :, y, x].tolist())
        expected_hue = (hue + hue_shifts[index]) % 1
        expected_saturation = min(1, saturation * saturation_factors[index])
        expected = colorsys.hsv_to_rgb(expected_hue, expected_saturation, value)
        assert actual[index, :, y, x].tolist() == pytest.approx(expected, abs=1e-5)


def test_blur_matches_scipy(device):
    image = torch.rand(2, 3, 12, 17)
    actual = apply_gaussian_blur(image.to(device), torch.tensor([1.1, 1e-3], device=device), radius=4).cpu()
    expected = scipy.ndimage.gaussian_filter(image[0].numpy(), 1.1, mode="mirror", radius=4, axes=(1, 2))
    assert_close(actual[0], torch.from_numpy(expected))
    assert torch.equal(actual[1], image[1])
