import numpy as np
import pytest
from PIL import Image, ImageOps

from dalab import InputError
from tests.utils.datasets import save_image
from tests.utils.label_directories import build_image, load_labels, write_with_orientation


@pytest.fixture
def stored_label():
    label = np.zeros((48, 48), np.uint8)
    label[34:] = 1
    label[6:20, 4:22] = 2
    return label


def write_photo(directory, stored_label, orientation):
    """Write the image with its orientation tag, and return the label as a viewer would show it."""
    write_with_orientation(directory / "images/a.jpg", build_image(0, stored_label), orientation)
    write_with_orientation(directory / "tagged/a.png", stored_label, orientation)
    return np.asarray(ImageOps.exif_transpose(Image.open(directory / "tagged/a.png")))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_untagged_label_is_read_if_upright_and_refused_if_drawn_on_stored_pixels(
    tmp_path, stored_label, orientation
):
    upright_label = write_photo(tmp_path, stored_label, orientation)
    save_image(tmp_path / "upright/a.png", upright_label)
    save_image(tmp_path / "stored/a.png", stored_label)
    for directory in ("upright", "tagged"):
        np.testing.assert_array_equal(
            load_labels(tmp_path / "images", tmp_path / directory)[0], upright_label
        )
    with pytest.raises(InputError, match=rf"a\.jpg has the EXIF orientation {orientation}.*as stored"):
        load_labels(tmp_path / "images", tmp_path / "stored")


def test_label_with_another_orientation_tag_is_refused(tmp_path, stored_label):
    write_photo(tmp_path, stored_label, 1)
    write_with_orientation(tmp_path / "labels/a.png", stored_label, 3)
    with pytest.raises(InputError, match=r"orientation 1, but .*a\.png has 3"):
        load_labels(tmp_path / "images", tmp_path / "labels")
