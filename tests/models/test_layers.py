"""Shared layers."""

import pytest
import torch
import torch.nn.functional as F

from dalab.models.layers import pool_with_corners, unpool_to_corners


@pytest.mark.parametrize("size", [(6, 8), (5, 7), (1, 3)])
def test_corner_unpooling_matches_torch_indices(size):
    features = torch.randint(3, (2, 3, *size)).float()  # with many ties
    expected, indices = F.max_pool2d(features, 2, ceil_mode=True, return_indices=True)
    pooled, corners = pool_with_corners(features)
    values = torch.randn_like(pooled)
    expected_unpooled = (
        torch.zeros_like(features).flatten(2).scatter(2, indices.flatten(2), values.flatten(2))
    )
    assert torch.equal(pooled, expected)
    unpooled = unpool_to_corners(values, corners)[..., : size[0], : size[1]]
    assert torch.equal(unpooled, expected_unpooled.view_as(features))
