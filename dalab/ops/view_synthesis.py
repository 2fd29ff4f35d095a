"""View synthesis: reconstructing a frame from an adjacent one, given depth and camera motion.

A pixel p of inverse depth d moves to p' = p + d (z p' - t) + r + roll * (-y, x). This is exact for a
translation and approximate for small rotations. The focal length and the crop offset are absorbed into t
and r, so no calibration is needed. Coordinates are in half image widths, from the image centre.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

SSIM_WEIGHT = 0.85
SSIM_C1 = 0.01**2
SSIM_C2 = 0.03**2
REWEIGHTING_ITERATIONS = 3


def _build_pixel_coordinates(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (H, W) x and y coordinates of the pixel centres of (..., H, W) `maps`."""
    height, width = maps.shape[-2:]
    x = (2 * torch.arange(width, device=maps.device) + 1 - width) / width
    y = (2 * torch.arange(height, device=maps.device) + 1 - height) / width
    return x.expand(height, width), y[:, None].expand(height, width)


@torch.no_grad()
def solve_motion(inverse_depth: Tensor, flow: Tensor, flow_confidence: Tensor, stride: int = 4) -> Tensor:
    """Fit the camera motion to optical flow by iteratively reweighted least squares.

    The motion model is linear in its parameters. Reweighting suppresses independently moving objects.

    Args:
        inverse_depth: (B, 1, H, W) inverse depth.
        flow: (B, 2, H, W) flow in pixels.
        flow_confidence: (B, 1, H, W) weights of the flow vectors.
        stride: The subsampling stride of both axes.

    Returns:
        (B, 6) parameters: t (x, y), z, r (x, y) and roll.
    """
    pixel_size = 2 / flow.shape[3]
    coordinates = torch.stack(_build_pixel_coordinates(flow)).expand_as(flow)
    planes = torch.cat([inverse_depth, flow_confidence, flow * pixel_size, coordinates], 1)
    d, confidence, u, v, x, y = planes[..., ::stride, ::stride].flatten(2).unbind(1)
    zero = torch.zeros_like(d)
    one = torch.ones_like(d)
    x_equations = torch.stack([-d, zero, d * (x + u), one, zero, -y], 2)
    y_equations = torch.stack([zero, -d, d * (y + v), zero, one, x], 2)
    design_matrix = torch.cat([x_equations, y_equations], 1)
    displacement = torch.cat([u, v], 1)[..., None]
    confidence = confidence.repeat(1, 2)[..., None]
    ridge = 1e-4 * design_matrix.shape[1] * torch.eye(6, device=flow.device)
    weight = confidence
    for _ in range(REWEIGHTING_ITERATIONS):
        weighted = (design_matrix * weight).mT
        motion = torch.linalg.solve_ex(weighted @ design_matrix + ridge, weighted @ displacement).result
        residual = (design_matrix @ motion - displacement).abs() / pixel_size
        weight = confidence / (1 + residual / residual.mean(1, keepdim=True).clamp_min(0.5))
    return motion[..., 0]


def compute_sampling_grid(inverse_depth: Tensor, motion: Tensor) -> Tensor:
    """Compute each pixel's coordinates in the adjacent frame.

    Args:
        inverse_depth: (B, 1, H, W) inverse depth.
        motion: (B, 6) parameters from `solve_motion`.

    Returns:
        (B, H, W, 2) grid for `grid_sample`.
    """
    x, y = _build_pixel_coordinates(inverse_depth)
    d = inverse_depth[:, 0]
    translation_x, translation_y, translation_z, yaw, pitch, roll = motion.T[..., None, None]
    depth_ratio = (1 - d * translation_z).clamp_min(0.2)
    grid_x = x - d * translation_x + yaw - roll * y
    grid_y = (y - d * translation_y + pitch + roll * x) * (d.shape[2] / d.shape[1])
    return torch.stack([grid_x, grid_y], -1) / depth_ratio[..., None]


def _apply_box_filter(maps: Tensor) -> Tensor:
    """Return the 3x3 local mean, with reflection padding."""
    padded = F.pad(maps, (1, 1, 1, 1), mode="reflect")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def compute_photometric_error(image: Tensor, reconstruction: Tensor) -> Tensor:
    """Blend the 3x3 structural dissimilarity (Wang et al. 2004) and the L1 error, by `SSIM_WEIGHT`.

    Args:
        image: (B, C, H, W) images in [0, 1].
        reconstruction: Images of the same shape.

    Returns:
        (B, 1, H, W) error, averaged over the channels.
    """
    image_mean = _apply_box_filter(image)
    reconstruction_mean = _apply_box_filter(reconstruction)
    mean_product = image_mean * reconstruction_mean
    squared_means = image_mean.square() + reconstruction_mean.square()
    covariance = _apply_box_filter(image * reconstruction) - mean_product
    variances = _apply_box_filter(image.square() + reconstruction.square()) - squared_means
    numerator = (2 * mean_product + SSIM_C1) * (2 * covariance + SSIM_C2)
    ssim = numerator / (squared_means + SSIM_C1) / (variances + SSIM_C2)
    error = SSIM_WEIGHT * ((1 - ssim) / 2).clamp(0, 1) + (1 - SSIM_WEIGHT) * (image - reconstruction).abs()
    return error.mean(1, keepdim=True)
