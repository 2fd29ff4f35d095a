import json

import cv2
import numpy as np
import pytest
from PIL import Image

from dalab.datasets.scenes import CLASSES, LOOKS, raycast, render, write_scenes

ROAD = CLASSES.index("road")
SKY = CLASSES.index("sky")


def reproject_pixels(scene, target):
    """Return the (H, W) column, row and depth of each pixel of `scene` in `target`; NaN for sky."""
    rows, columns = np.indices(scene.depth.shape)
    rays = np.stack([columns, rows, np.ones_like(rows)], axis=-1) @ np.linalg.inv(scene.intrinsics).T
    points = rays * np.where(scene.label == SKY, np.nan, scene.depth)[..., None]
    motion = np.linalg.inv(target.pose) @ scene.pose
    projected = (points @ motion[:3, :3].T + motion[:3, 3]) @ target.intrinsics.T
    column, row, depth = np.moveaxis(projected, -1, 0)
    return (column / depth).astype(np.float32), (row / depth).astype(np.float32), depth


@pytest.mark.parametrize("look", LOOKS)
def test_seed_and_frame_determine_the_image(look):
    first = render(3, look, frame=2)
    assert not np.array_equal(first.label, render(5, look, frame=2).label)
    np.testing.assert_array_equal(first.image, render(3, look, frame=2).image)


def test_looks_differ_only_in_the_image():
    simulated = render(1, "simulated")
    dusk = render(1, "dusk")
    for field in ("label", "depth", "intrinsics", "pose"):
        np.testing.assert_array_equal(getattr(simulated, field), getattr(dusk, field))
    assert dusk.image.mean() < 0.9 * simulated.image.mean()


@pytest.mark.parametrize("size", [(256, 128), (97, 72)])  # the second has a row exactly on the horizon
def test_road_depth_follows_the_pinhole_formula(size):
    scene = render(2, "simulated", size, frame=7)
    assert scene.image.shape == (size[1], size[0], 3)
    rows, columns = np.nonzero(scene.label == ROAD)
    camera_height = -scene.pose[1, 3]
    expected = scene.intrinsics[1, 1] * camera_height / (rows - scene.intrinsics[1, 2])
    np.testing.assert_allclose(scene.depth[rows, columns], expected, rtol=1e-5)
    np.testing.assert_array_equal(np.isinf(scene.depth), scene.label == SKY)


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize(("seed", "frame"), [(0, 0), (1, 71), (2, 400)])  # frame 72 starts a new block
def test_depth_and_pose_warp_a_frame_onto_the_next(look, seed, frame):
    scene = render(seed, look, frame=frame)
    next_scene = render(seed, look, frame=frame + 1)
    column, row, depth = reproject_pixels(scene, next_scene)
    height, width = scene.label.shape
    in_view = (column >= 0) & (column <= width - 1) & (row >= 0) & (row <= height - 1)
    target_pixels = np.rint(row[in_view]).astype(int), np.rint(column[in_view]).astype(int)
    assert (next_scene.label[target_pixels] == scene.label[in_view]).mean() > 0.95

    # Inverse depth is linear across a plane, so interpolating it is exact on most of the street.
    inverse_depth = cv2.remap(1 / next_scene.depth, column, row, cv2.INTER_LINEAR)
    assert np.median(np.abs(inverse_depth * depth - 1)[in_view]) < 1e-3

    image = scene.image.astype(float)
    warped_error = np.abs(cv2.remap(next_scene.image, column, row, cv2.INTER_LINEAR) - image)[in_view].mean()
    assert warped_error < 6
    assert warped_error < 0.75 * np.abs(next_scene.image - image)[in_view].mean()


@pytest.mark.parametrize("seed", range(4))
def test_screen_bounds_do_not_change_the_depth(seed, monkeypatch):
    size = (48, 24)
    frame = 37 * seed
    bounded = render(seed, "simulated", size, frame)
    image_bounds = np.array([0, 0, *size])[:, None]
    monkeypatch.setattr(
        raycast, "_compute_screen_bounds", lambda low, *_: image_bounds.repeat(low.shape[1], axis=1)
    )
    np.testing.assert_array_equal(bounded.depth, render(seed, "simulated", size, frame).depth)


@pytest.mark.parametrize("frame", [0, 500])
@pytest.mark.slow
def test_every_class_is_common_enough_to_learn(frame):
    labels = np.stack([render(seed, "simulated", frame=frame).label for seed in range(12)])
    class_fractions = np.bincount(labels.ravel()) / labels.size
    assert len(class_fractions) == len(CLASSES)
    assert class_fractions.min() > 0.015


def test_written_files_round_trip(tmp_path):
    write_scenes(tmp_path, "dusk", iter([4, 12]), size=(64, 32), frames=2)
    stems = sorted(path.stem for path in (tmp_path / "images").iterdir())
    assert stems == ["00004_000", "00004_001", "00012_000", "00012_001"]

    scene = render(12, "dusk", (64, 32), frame=1)
    camera = json.loads((tmp_path / "cameras/00012_001.json").read_text())
    for stored, rendered in [
        (Image.open(tmp_path / "images/00012_001.png"), scene.image),
        (Image.open(tmp_path / "labels/00012_001.png"), scene.label),
        (np.load(tmp_path / "depth/00012_001.npy"), scene.depth),
        (camera["intrinsics"], scene.intrinsics),
        (camera["pose"], scene.pose),
    ]:
        np.testing.assert_array_equal(np.asarray(stored), rendered, strict=True)
    assert (scene.image.dtype, scene.label.dtype, scene.depth.dtype) == (np.uint8, np.uint8, np.float32)


def test_invalid_options_are_rejected_before_writing(tmp_path):
    with pytest.raises(ValueError, match="'noon'"):
        render(0, "noon")
    with pytest.raises(ValueError, match="'noon'"):
        write_scenes(tmp_path, "noon", [0])
    with pytest.raises(ValueError, match=r"\(0, 32\)"):
        write_scenes(tmp_path, "dusk", [0], size=(0, 32))
    assert not any(tmp_path.iterdir())
