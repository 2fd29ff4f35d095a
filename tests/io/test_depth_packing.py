"""Packing depth with its holes and HHA."""

import numpy as np
import pytest
import torch

from dalab.datasets import scenes
from dalab.io.depth_packing import encode_hha, pack_depth
from dalab.ops.depth import unpack_depth
from tests.utils.clips import CLASSES


def unpack_channels(packed):
    return unpack_depth(torch.as_tensor(packed)[None])[0].numpy()


@pytest.mark.parametrize("seed", range(6))
def test_holes_and_constant_maps_stay_finite(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    for values in (np.zeros(shape), np.full(shape, 0.1), rng.uniform(0, 2, shape)):
        for hole_fraction in (0, 0.5, 1):
            inverse = np.where(rng.random(shape) < hole_fraction, np.nan, values).astype(np.float32)
            unpacked = unpack_channels(pack_depth(inverse, hha=True))
            valid_mask = ~np.isnan(inverse)
            assert np.isfinite(unpacked).all() and np.array_equal(unpacked[1], valid_mask)
            assert unpacked[0][valid_mask] == pytest.approx(inverse[valid_mask], rel=1e-3, abs=1e-6)


def test_hha_recovers_height_and_normal_without_calibration():
    scene = scenes.render(3, "simulated", (512, 256))
    hha = encode_hha(1 / scene.depth)
    rows = np.arange(256)[:, None]
    camera_height = -scene.pose[1, 3]
    point_height = camera_height - (rows - scene.intrinsics[1, 2]) * scene.depth / scene.intrinsics[1, 1]
    near = (scene.depth < 30) & (point_height < 4)
    assert np.abs(6 * hha[..., 1] * camera_height / 1.5 - point_height)[near].mean() < 0.1
    road, wall = (180 * np.median(hha[scene.label == CLASSES.index(c), 2]) for c in ("road", "building"))
    assert road < 3 and wall == pytest.approx(90, abs=3)
