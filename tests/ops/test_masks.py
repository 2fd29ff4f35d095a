"""Mask sampling and label masks."""

import pytest
import torch
from torch.testing import assert_close

from dalab.ops.masks import compute_boundary_mask, find_dominated_cells, sample_class_mask, sample_patch_mask


@pytest.mark.parametrize(
    ("round_up", "expected_count", "expected_probability"), [(True, 3, 0.6), (False, 2, 0.4)]
)
def test_class_mask_selects_half_of_the_classes_uniformly(
    device, round_up, expected_count, expected_probability
):
    label = torch.tensor([0, 3, 3, 7, 9, 200, 255, 255], dtype=torch.uint8, device=device).expand(2000, 1, 8)
    mask = sample_class_mask(label, round_up)[:, 0].cpu()
    assert torch.equal(mask[:, 1], mask[:, 2])
    assert not mask[:, 6:].any()
    class_mask = mask[:, [0, 1, 3, 4, 5]]
    assert (class_mask.sum(1) == expected_count).all()
    assert_close(class_mask.float().mean(0), torch.full((5,), expected_probability), atol=0.04, rtol=0)
    assert not sample_class_mask(torch.full_like(label, 255)).any()


def test_patch_mask_sets_whole_patches_with_given_probability(device):
    mask = sample_patch_mask((200, 18, 30), 8, 0.7, device)
    assert mask.shape == (200, 18, 30)
    assert (mask[:, 8:16, 24:] == mask[:, 8:9, 24:25]).all()
    assert mask[:, ::8, ::8].float().mean().item() == pytest.approx(0.7, abs=0.03)


def test_dominated_cell_requires_a_single_class():
    label = torch.tensor([[[1, 1, 1, 1, 1, 1, 5, 5], [1, 0, 2, 2, 255, 255, 5, 5]]])
    assert find_dominated_cells(label, [1, 2], (1, 4), 0.75).tolist() == [[[True, False, False, False]]]


def test_ignored_pixels_create_no_boundary():
    label = torch.tensor([[[0, 0, 1, 1, 1, 255, 255]]])
    assert compute_boundary_mask(label, 1).int().tolist() == [[[0, 1, 1, 0, 0, 0, 0]]]
