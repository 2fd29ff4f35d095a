import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab.datasets import scenes
from dalab.ops.view_synthesis import compute_photometric_error, compute_sampling_grid, solve_motion


@pytest.mark.slow
def test_true_depth_reconstructs_frame_from_neighbour(device):
    scene = scenes.render(1, "simulated", frame=0)
    next_scene = scenes.render(1, "simulated", frame=2)
    # The exact flow, from the generator's cameras.
    pixels = np.stack([*np.meshgrid(np.arange(256), np.arange(128)), np.ones((128, 256))]).reshape(3, -1)
    motion = np.linalg.inv(next_scene.pose) @ scene.pose
    projected = next_scene.intrinsics @ (
        motion[:3, :3] @ np.linalg.inv(scene.intrinsics) @ pixels + motion[:3, 3:] / scene.depth.ravel()
    )
    expected_coordinates = projected[:2] / projected[2]
    flow = torch.tensor((expected_coordinates - pixels[:2]).reshape(1, 2, 128, 256), device=device).float()
    image = torch.tensor(scene.image, device=device).permute(2, 0, 1)[None] / 255
    neighbour = torch.tensor(next_scene.image, device=device).permute(2, 0, 1)[None] / 255

    def reconstruct_frame(inverse_depth):
        inverse_depth = inverse_depth / inverse_depth.mean()
        estimated_motion = solve_motion(inverse_depth, flow, torch.ones_like(inverse_depth))
        grid = compute_sampling_grid(inverse_depth, estimated_motion)
        reconstruction = F.grid_sample(neighbour, grid, padding_mode="border", align_corners=False)
        in_bounds_mask = grid[0].abs().amax(-1) < 1
        return grid, compute_photometric_error(image, reconstruction)[0, 0][in_bounds_mask].mean()

    true_inverse_depth = torch.tensor(1 / scene.depth, device=device)[None, None]
    grid, error = reconstruct_frame(true_inverse_depth)
    actual_coordinates = ((grid[0].cpu().numpy() + 1) * [128, 64] - 0.5).reshape(-1, 2).T
    assert np.median(np.abs(actual_coordinates - expected_coordinates)) < 0.2
    _, constant_depth_error = reconstruct_frame(torch.ones_like(true_inverse_depth))
    assert error < 0.5 * constant_depth_error


@pytest.mark.slow
def test_photometric_error_matches_kornia_ssim():
    ssim = pytest.importorskip("kornia").metrics.ssim
    # On constant images, SSIM does not depend on the window.
    image = torch.rand(1, 3, 1, 1).expand(1, 3, 9, 9).double()
    expected = 0.85 * (1 - ssim(image, image / 2, 3)) / 2 + 0.15 * image / 2
    assert_close(
        compute_photometric_error(image, image / 2), expected.mean(1, keepdim=True), atol=1e-5, rtol=0
    )
    patch_1, patch_2 = torch.rand(2, 1, 1, 3, 3).double()
    mean_1 = patch_1.mean()
    mean_2 = patch_2.mean()
    covariance_matrix = torch.stack([patch_1.ravel(), patch_2.ravel()]).cov(correction=0)
    variance_1, covariance, _, variance_2 = covariance_matrix.ravel()
    similarity = (
        (2 * mean_1 * mean_2 + 1e-4)
        * (2 * covariance + 9e-4)
        / (mean_1 * mean_1 + mean_2 * mean_2 + 1e-4)
        / (variance_1 + variance_2 + 9e-4)
    )
    assert_close(
        compute_photometric_error(patch_1, patch_2)[0, 0, 1, 1],
        0.85 * (1 - similarity) / 2 + 0.15 * (patch_1 - patch_2).abs()[0, 0, 1, 1],
    )
