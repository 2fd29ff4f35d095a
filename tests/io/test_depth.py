"""Reading depth files, and pairing them with frames."""

import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, PngImagePlugin

from dalab import InputError
from dalab.datasets import RoadScenes, prepare_datasets, scenes
from dalab.io.depth import DepthDirectory, read_depth, write_depth
from dalab.ops.depth import unpack_depth
from tests.utils.clips import CLASSES
from tests.utils.datasets import convert_to_uint16, render_depth, save_image, write_public_datasets

DEPTH = render_depth(0).clip(max=60)
STORED_VALUES = {
    "cityscapes": 2262.52 * 0.209313 / DEPTH * 256 + 1,
    "kitti-disparity": 721.54 * 0.54 / DEPTH * 256,
    "kitti-depth": DEPTH * 256,
    "synthia": DEPTH * 100,
    "millimetres": DEPTH * 1000,
}


@pytest.mark.parametrize("name", STORED_VALUES)
def test_every_format_gives_the_same_metres_and_holes(name, tmp_path):
    raw = convert_to_uint16(STORED_VALUES[name])
    raw[:5, :9] = 0
    path = save_image(tmp_path / "a.PNG", raw)
    inverse = DepthDirectory(tmp_path, name).read(path)
    assert np.array_equal(np.isnan(inverse), raw == 0)
    assert 1 / inverse[5:] == pytest.approx(DEPTH[5:], rel=3e-3)


def test_cityscapes_uses_camera_file_and_zero_disparity_is_infinity(tmp_path):
    path = save_image(tmp_path / "disparity/val/a_disparity.png", np.uint16([[0, 1, 2561]]))
    (tmp_path / "camera/val").mkdir(parents=True)
    camera = dict(intrinsic=dict(fx=1000), extrinsic=dict(baseline=0.1))
    (tmp_path / "camera/val/a_camera.json").write_text(json.dumps(camera))
    np.testing.assert_allclose(read_depth(path), [[np.nan, 0, 0.1]], rtol=1e-6)


def test_dalab_format_round_trips_and_declares_its_version(tmp_path):
    inverse = np.where(DEPTH < 50, 1 / DEPTH, np.nan)
    write_depth(tmp_path / "a.png", inverse)
    np.testing.assert_allclose(read_depth(tmp_path / "a.png"), inverse, atol=2e-5)
    with pytest.raises(InputError, match="written by dalab"):
        read_depth(tmp_path / "a.png", "synthia")
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("dalab inverse depth", "2")
    Image.open(tmp_path / "a.png").save(tmp_path / "b.png", pnginfo=metadata)
    with pytest.raises(InputError, match="has format 2"):
        read_depth(tmp_path / "b.png")


@pytest.mark.parametrize(
    "pixels, name, message",
    [
        (convert_to_uint16(STORED_VALUES["synthia"]), None, "does not state its unit"),
        (convert_to_uint16(STORED_VALUES["synthia"]), "metres", "`depth_format` is wrong"),
        (convert_to_uint16(STORED_VALUES["synthia"]), "millimetres", "`depth_format` is wrong"),
        (convert_to_uint16(STORED_VALUES["millimetres"]), "synthia", "`depth_format` is wrong"),
        (convert_to_uint16(STORED_VALUES["kitti-disparity"]), "kitti-depth", "ground is farther"),
        (convert_to_uint16(STORED_VALUES["kitti-depth"]), "relative", "ground is farther"),
        (DEPTH.astype(np.uint8), "kitti-depth", "is 16-bit"),
        (DEPTH.astype(np.uint8), "metres", "only 8 bits"),
        (cv2.applyColorMap(DEPTH.astype(np.uint8), cv2.COLORMAP_JET), "relative", "colour preview"),
    ],
)
def test_wrong_depth_format_is_rejected(pixels, name, message, tmp_path):
    save_image(tmp_path / "frame.png", pixels)
    with pytest.raises(InputError, match=rf"frame\.png.*{message}"):
        DepthDirectory(tmp_path, name)


def test_pickled_array_is_rejected(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match=r"Cannot read .*a\.npy"):
        read_depth(tmp_path / "a.npy", "metres")


def test_missing_and_wrongly_sized_maps_are_reported(tmp_path):
    scenes.write_scenes(tmp_path, "dusk", range(3), (128, 64))
    options = dict(
        images=tmp_path / "images", labelled=False, depth=tmp_path / "depth", depth_format="metres"
    )
    np.save(tmp_path / "depth/00001_000.npy", DEPTH[::2, ::2])
    with pytest.raises(InputError, match=r"00001_000\.npy is 64x32"):
        prepare_datasets([RoadScenes(CLASSES, **options)])
    (tmp_path / "depth/00001_000.npy").unlink()
    with pytest.raises(InputError, match=r"00001_000\.png has no depth map"):
        RoadScenes(CLASSES, **options)


def test_disparity_pairs_only_with_the_left_image(tmp_path):
    for side in ("left", "right"):
        save_image(tmp_path / f"{side}/a_{side}Img8bit.png", np.zeros((64, 128, 3), np.uint8))
    save_image(tmp_path / "left/a_disparity.png", convert_to_uint16(STORED_VALUES["cityscapes"]))
    assert len(RoadScenes(CLASSES, images=tmp_path / "left", labelled=False, depth=tmp_path / "left")) == 1
    with pytest.raises(InputError, match="no depth map"):
        RoadScenes(CLASSES, images=tmp_path / "right", labelled=False, depth=tmp_path / "left")


def test_longer_relative_path_matches_only_its_split(tmp_path):
    for split in ("train", "val"):
        write_depth(tmp_path / f"depth/{split}/a/1.png", 1 / DEPTH)
    directory = DepthDirectory(tmp_path / "depth")
    assert directory.find_file("a/1", tmp_path / "images/val/a/1.jpg") == tmp_path / "depth/val/a/1.png"
    with pytest.raises(InputError, match="no depth map"):
        directory.find_file("a/1", tmp_path / "images/test/a/1.jpg")


@pytest.mark.parametrize("name", ["cityscapes", "synthia"])
@pytest.mark.slow
def test_public_datasets_load_their_depth(name, tmp_path):
    dataset = RoadScenes("cityscapes", name, root=write_public_datasets(tmp_path) / name, depth=True)
    prepare_datasets([dataset])
    packed = torch.tensor(dataset.load(2)["depth"])
    assert unpack_depth(packed[None])[0, 0].numpy() == pytest.approx(1 / render_depth(2), abs=2e-3)
