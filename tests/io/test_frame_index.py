import numpy as np
import pytest

from dalab import InputError
from dalab.io.frame_index import FrameIndex
from tests.utils.datasets import save_image
from tests.utils.label_directories import CLASS_COLOURS, build_image, write_images, write_masks


@pytest.mark.parametrize(
    ("image_pattern", "mask_pattern", "values"),
    [
        ("images/{}.png", "labels/{}.png", None),
        ("images/{}.png", "drawn/{}.png", CLASS_COLOURS),
        ("{}.jpg", "{}.png", CLASS_COLOURS),
        ("{}.jpg", "{}_mask.png", None),
        ("{}.png", "{}_painted.png", CLASS_COLOURS),
        ("img_{}.jpg", "mask_{}.jpg", [0, 255, 255]),
        ("photo{}.jpg", "other/x{}.png", None),
    ],
)
def test_masks_are_skipped_and_named(tmp_path, image_pattern, mask_pattern, values):
    write_images(tmp_path, image_pattern)
    write_masks(tmp_path, mask_pattern, values)
    index = FrameIndex.scan(tmp_path)
    assert list(index.images.values()) == [tmp_path / image_pattern.format(i) for i in range(2)]
    (line,) = index.skipped.describe(is_expected=False)
    assert "2 label mask(s)" in line and mask_pattern.format(1) in line


def test_a_directory_of_masks_holds_no_images(tmp_path):
    write_masks(tmp_path, "{}_mask.png")
    with pytest.raises(InputError, match=r"holds no images.*2 label mask"):
        FrameIndex.scan(tmp_path)


def test_dark_grey_blank_and_mask_named_photographs_are_images(tmp_path):
    for index in range(2):
        save_image(tmp_path / f"day/{index}.png", build_image(index))
        save_image(tmp_path / f"night/{index}.png", build_image(index)[..., 0] // 16)
        save_image(tmp_path / f"tunnel/{index}.png", np.zeros((48, 64, 3), np.uint8))
        save_image(tmp_path / f"labels/face_mask_{index}.jpg", build_image(index))
        save_image(tmp_path / f"labels/face_mask_{index + 2}.png", build_image(index))
    assert len(FrameIndex.scan(tmp_path).images) == 10


def test_unsupported_files_are_counted_and_named(tmp_path):
    write_images(tmp_path, "{}.jpg")
    for name in ("a.HEIC", "b.heic", "c.xyz", "notes.txt", ".hidden.jpg"):
        (tmp_path / name).write_text("content")
    skipped = FrameIndex.scan(tmp_path).skipped
    unsupported, unknown = skipped.describe(is_expected=False)
    assert "Skipped 2" in unsupported and "a.HEIC" in unsupported and "b.heic" in unsupported
    assert "Skipped 1" in unknown and "c.xyz" in unknown
    assert "notes.txt" in skipped.describe(is_expected=True)[0]


def test_symlink_loops_count_once_and_other_symlinks_are_followed(tmp_path):
    for directory in ("root/a", "root/b", "elsewhere", "sibling"):
        write_images(tmp_path, directory + "/{}.jpg")
    links = {"current": ".", "up": "..", "a/to_b": "../b", "b/to_a": "../a", "linked": "../elsewhere"}
    for name, target in links.items():
        (tmp_path / "root" / name).symlink_to(target)
    index = FrameIndex.scan(tmp_path / "root")
    assert list(index.images) == [f"{directory}/{i}" for directory in ("a", "b", "linked") for i in range(2)]
    assert sum(map(len, index.skipped.items.values())) == 4
