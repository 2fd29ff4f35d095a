import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

import dalab
from dalab import InputError
from tests.utils.datasets import save_image
from tests.utils.label_directories import CLASS_NAMES, build_image, load_labels, write_masks


@pytest.fixture
def label(tmp_path):
    (tmp_path / "classes.txt").write_text("road 0 0 0\ncar 0 0 127\nsign 9 9 9\n")
    label = np.random.default_rng(0).choice(np.array([0, 1, 2, 255], np.uint8), (48, 64))
    for index, name in enumerate(("a_leftImg8bit", "day/b")):
        save_image(tmp_path / f"images/{name}.png", build_image(index))
        save_image(tmp_path / f"labels/{name}.png", label)
    return label


def test_labels_round_trip_through_the_archive(label, tmp_path, run_cli):
    archive = tmp_path / "up.zip"
    command = ("to-cvat", tmp_path / "labels", "--classes", tmp_path / "classes.txt", "--out", archive)
    assert run_cli(*command)[0] == 0
    assert "exists. Replace it with --overwrite" in run_cli(*command)[0]
    assert run_cli(*command, "--overwrite")[0] == 0
    names = zipfile.ZipFile(archive).read("ImageSets/Segmentation/default.txt").split()
    assert names == [b"a_leftImg8bit", b"day/b"]
    np.testing.assert_array_equal(
        load_labels(tmp_path / "images", archive, tmp_path / "classes.txt")[1], label
    )


def test_ignored_pixels_belong_to_no_instance(label, tmp_path):
    dalab.to_cvat(tmp_path / "labels", tmp_path / "classes.txt", tmp_path / "up.zip")
    shutil.unpack_archive(tmp_path / "up.zip", tmp_path / "unpacked")
    instances = np.asarray(Image.open(tmp_path / "unpacked/SegmentationObject/day/b.png"))
    voc_colours = {255: (0, 0, 0), 0: (128, 0, 0), 1: (0, 128, 0), 2: (128, 128, 0)}
    for class_index, colour in voc_colours.items():
        assert (instances[label == class_index] == colour).all()


def test_overwrite_keeps_an_archive_of_the_user(tmp_path):
    write_masks(tmp_path, "labels/{}.png")
    shutil.make_archive(tmp_path / "mine", "zip", tmp_path / "labels")
    content = (tmp_path / "mine.zip").read_bytes()
    with pytest.raises(InputError, match="may hold labels of your own"):
        dalab.to_cvat(tmp_path / "labels", CLASS_NAMES, tmp_path / "mine.zip", overwrite=True)
    assert (tmp_path / "mine.zip").read_bytes() == content
