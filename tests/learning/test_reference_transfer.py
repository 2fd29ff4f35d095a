import numpy as np
import pytest
import torch
from torch.testing import assert_close

from dalab.ops.colour import compute_histograms, match_histograms, match_moments, swap_low_frequencies


@pytest.mark.parametrize(("height", "width", "band"), [(16, 24, 0), (17, 21, 2), (20, 15, 3)])
def test_fourier_transfer_swaps_low_frequency_amplitudes(height, width, band, device):
    image, reference = 0.4 + 0.2 * torch.rand(2, 2, 3, height, width)
    spectrum = np.fft.fftshift(np.fft.fft2(image.numpy()), (2, 3))
    reference_spectrum = np.fft.fftshift(np.fft.fft2(reference.numpy()), (2, 3))
    rows = slice(height // 2 - band, height // 2 + band + 1)
    columns = slice(width // 2 - band, width // 2 + band + 1)
    amplitude = np.abs(reference_spectrum[..., rows, columns])
    phase = np.angle(spectrum[..., rows, columns])
    spectrum[..., rows, columns] = amplitude * np.exp(1j * phase)
    expected = np.fft.ifft2(np.fft.ifftshift(spectrum, (2, 3))).real
    actual = swap_low_frequencies(image.to(device), reference.to(device), band).cpu().numpy()
    assert np.abs(actual - expected).max() < 1e-5


def test_colour_transfer_matches_reference_moments_and_ignores_padding():
    image = torch.rand(2, 3, 20, 20)
    reference = 0.3 + 0.1 * torch.rand(2, 3, 30, 30) + torch.tensor([0.1, 0, -0.1])[:, None, None]
    valid_mask = torch.ones(2, 30, 30, dtype=torch.bool)
    valid_mask[:, 20:] = False
    reference[:, :, 20:] = 1
    matched_image = match_moments(image, torch.ones(2, 20, 20, dtype=torch.bool), reference, valid_mask)
    colour_axes = torch.tensor([[1.0, 1, 1], [1, 1, -2], [1, -1, 0]])
    actual_moments = torch.std_mean(colour_axes @ matched_image.flatten(2), 2, correction=0)
    expected_moments = torch.std_mean(colour_axes @ reference[:, :, :20].flatten(2), 2, correction=0)
    assert_close(actual_moments, expected_moments, atol=1e-5, rtol=0)
    intensities = torch.stack([matched_image[0].sum(0).flatten(), image[0].sum(0).flatten()])
    assert torch.corrcoef(intensities)[0, 1] > 0.999


def test_histogram_transfer_matches_quantiles():
    image = (torch.rand(2, 3, 200, 200) * 255).round() / 255
    reference = (torch.rand(2, 3, 200, 200) ** 3 * 200).round() / 255
    valid_mask = torch.ones(2, 200, 200, dtype=torch.bool)
    image_histograms = compute_histograms(image, valid_mask)
    matched_image = match_histograms(image, image_histograms, compute_histograms(reference, valid_mask))
    assert (matched_image - image**3 * 200 / 255).abs().max() < 0.04
    assert torch.equal(match_histograms(image, image_histograms, image_histograms), image)
