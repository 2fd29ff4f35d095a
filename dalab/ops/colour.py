"""Photometric transforms of (B, 3, H, W) RGB images in [0, 1], with per-image parameters.

kornia's equivalents sample or validate their parameters on the host, which stalls a GPU.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def adjust_hue_saturation(image: Tensor, hue_shift: Tensor, saturation_factor: Tensor) -> Tensor:
    """Rotate the HSV hue and scale the HSV saturation.

    Args:
        image: (B, 3, H, W) images.
        hue_shift: (B,) rotations, as fractions of the hue circle.
        saturation_factor: (B,) factors. The saturation is clamped to 1.
    """
    hue_shift = hue_shift.view(-1, 1, 1)
    saturation_factor = saturation_factor.view(-1, 1, 1)
    red, green, blue = image.unbind(1)
    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)
    # The hue's distance from red in sixths of the circle, times the chroma: 0 at red, 1 at yellow and
    # magenta, 2 at green and blue, 3 at cyan. The hue is negative where blue exceeds green.
    red_distance = torch.maximum(green, blue) + torch.minimum(green, blue) - red - value + 2 * chroma
    hue = torch.copysign(red_distance / chroma.clamp_min(1e-8), green - blue) + 6 * hue_shift
    chroma = torch.minimum(chroma * saturation_factor, value)
    channels = []
    for channel_hue in (0, 2, 4):
        offset = hue - channel_hue
        distance = (offset - 6 * (offset / 6).round()).abs()
        channels.append(value - chroma * (distance - 1).clamp(0, 1))
    return torch.stack(channels, 1)


def apply_gaussian_blur(image: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """Apply a separable Gaussian blur with reflection padding.

    Args:
        image: (B, 3, H, W) images.
        sigma: (B,) standard deviations in pixels. A value near 0 leaves its image unchanged.
        radius: The kernel has 2 * `radius` + 1 taps.
    """
    taps = torch.arange(-radius, radius + 1, device=image.device)
    kernel = (-0.5 * (taps / sigma[:, None]) ** 2).softmax(1)[..., None, None, None]  # (B, taps, 1, 1, 1)
    blurred = F.pad(image, (radius,) * 4, mode="reflect")
    for axis in (2, 3):
        padded = blurred
        length = image.shape[axis]
        blurred = padded.narrow(axis, 0, length) * kernel[:, 0]
        for tap in range(1, len(taps)):
            blurred.addcmul_(padded.narrow(axis, tap, length), kernel[:, tap])
    return blurred


def compute_luma(image: Tensor) -> Tensor:
    """Return the (B, 1, H, W) luma of `image`, with the weights of ITU-R BT.601."""
    red, green, blue = image.split(1, 1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _standardise_opponent_channels(image: Tensor, valid_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the standardised opponent channels, and their mean and standard deviation over `valid_mask`."""
    red, green, blue = image.unbind(1)
    channels = torch.stack([(red + green + blue) / 3, (red + green) / 6 - blue / 3, (red - green) / 2], 1)
    weight = (valid_mask / valid_mask.sum((1, 2), keepdim=True).clamp_min(1))[:, None]
    mean = (channels * weight).sum((2, 3), keepdim=True)
    std = ((channels - mean).square() * weight).sum((2, 3), keepdim=True).sqrt()
    # A nearly constant channel contains only noise, which must not be amplified without bound.
    return (channels - mean) / std.clamp_min(1 / 255), mean, std


def match_moments(
    image: Tensor, valid_mask: Tensor, reference: Tensor, reference_valid_mask: Tensor
) -> Tensor:
    """Transfer the mean and standard deviation of each reference image (Reinhard et al. 2001).

    The moments are matched in an opponent colour space, where natural colours are nearly uncorrelated.

    Args:
        image: (B, 3, H, W) images to transform.
        valid_mask: (B, H, W) pixels over which their moments are computed.
        reference: (B, 3, H', W') images that supply the moments.
        reference_valid_mask: (B, H', W') pixels over which those are computed.
    """
    _, reference_mean, reference_std = _standardise_opponent_channels(reference, reference_valid_mask)
    standardised, _, _ = _standardise_opponent_channels(image, valid_mask)
    intensity, yellow_blue, red_green = (standardised * reference_std + reference_mean).unbind(1)
    red = intensity + yellow_blue + red_green
    green = intensity + yellow_blue - red_green
    blue = intensity - 2 * yellow_blue
    return torch.stack([red, green, blue], 1).clamp_(0, 1)


def _quantise_channels(image: Tensor) -> Tensor:
    """Return (3, B * H * W) integer levels from 0 to 255."""
    return (255 * image.transpose(0, 1)).round_().long().flatten(1)


def compute_histograms(image: Tensor, valid_mask: Tensor) -> Tensor:
    """Return (3, 256) channel histograms of a batch, sampling the (B, H, W) `valid_mask` at stride 4."""
    weight = valid_mask[:, ::4, ::4].flatten().float().expand(3, -1)
    return image.new_zeros(3, 256).scatter_add_(1, _quantise_channels(image[..., ::4, ::4]), weight)


def match_histograms(image: Tensor, source_histograms: Tensor, target_histograms: Tensor) -> Tensor:
    """Map each level to the level at the same quantile of the target distribution.

    Args:
        image: (B, 3, H, W) images.
        source_histograms: (3, 256) histograms of the domain that `image` comes from.
        target_histograms: (3, 256) histograms to match.
    """
    source = source_histograms / source_histograms.sum(1, keepdim=True).clamp_min(1e-12)
    target = target_histograms / target_histograms.sum(1, keepdim=True).clamp_min(1e-12)
    quantiles = source.cumsum(1) - source / 2
    lookup_table = (target.cumsum(1)[:, None, :255] < quantiles[..., None]).sum(2) / 255
    matched = lookup_table.gather(1, _quantise_channels(image))
    return matched.view(3, len(image), *image.shape[2:]).transpose(0, 1)


def swap_low_frequencies(image: Tensor, reference: Tensor, band: int) -> Tensor:
    """Replace the low-frequency amplitudes and keep all phases (Fourier domain adaptation).

    Args:
        image: (B, 3, H, W) images to transform.
        reference: (B, 3, H, W) images that supply the amplitudes.
        band: Frequencies from -`band` to `band` are replaced, on both axes.
    """
    spectrum = torch.fft.rfft2(image)
    reference_band = torch.fft.rfft2(reference)[..., : band + 1]
    image_band = spectrum[..., : band + 1]
    rows = torch.arange(image.shape[2], device=image.device)[:, None]
    band_mask = torch.minimum(rows, image.shape[2] - rows) <= band
    amplitude = torch.where(band_mask, reference_band.abs(), image_band.abs())
    image_band.copy_(torch.polar(amplitude, image_band.angle()))
    return torch.fft.irfft2(spectrum, image.shape[2:]).clamp_(0, 1)
