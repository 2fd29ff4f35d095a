import numpy as np
import pytest

from dalab.io.annotations.yolo import read_yolo_class_names
from dalab.utils.errors import InputError
from tests.utils.annotation_writers import (
    CLASS_NAMES,
    build_label,
    draw_frame,
    format_yolo_row,
    get_vertices,
    read_path,
    write_text,
)

ROAD = format_yolo_row(0, get_vertices(0, 12, 32, 24))
CAR = format_yolo_row(1, get_vertices(4, 14, 10, 18))
BOX_ROW = "1 0.5 0.5 0.25 0.5"
EXPECTED = build_label((1, 0, 12, 32, 24), (2, 4, 14, 10, 18))


def read_text(directory, text):
    write_text(directory / "a.txt", text)
    write_text(directory / "data.yaml", f"names: {list(CLASS_NAMES)}")
    return read_path(directory)


@pytest.mark.parametrize(
    "text",
    [
        f"{CAR}\n{ROAD}",
        f"\ufeff{CAR} \r\n\r\n{ROAD}\r\n",
        f"{CAR}\r{ROAD}".replace(" ", "\t"),
        f"{CAR} 0.91\n{ROAD} 0.5",
        f"{CAR}\n0.0 -1e-2 .5 1.01 .5 1.01 1.02 -0.01 1.02",
    ],
)
def test_text_variants_give_the_same_label(tmp_path, text):
    annotations = read_text(tmp_path, text)
    assert np.array_equal(draw_frame(annotations.frames[0]), EXPECTED)
    assert not annotations.skipped


@pytest.mark.parametrize("row", [BOX_ROW, f"{BOX_ROW} 0.9", format_yolo_row(7, get_vertices(12, 6, 20, 12))])
def test_boxes_and_unknown_classes_are_ignored_and_counted(tmp_path, row):
    annotations = read_text(tmp_path, f"{ROAD}\n{row}")
    assert np.array_equal(
        draw_frame(annotations.frames[0]), build_label((255, 12, 6, 20, 18), (1, 0, 12, 32, 24))
    )
    assert annotations.skipped.total() == 1


def test_detection_dataset_is_one_error(tmp_path):
    write_text(tmp_path / "background.txt", "")
    with pytest.raises(InputError, match=r"no usable polygon.*box without a polygon \(2\)"):
        read_text(tmp_path, f"{BOX_ROW}\n{BOX_ROW}")


def test_empty_file_is_background_and_other_text_is_no_frame(tmp_path):
    texts = {
        "empty": "\n",
        "classes": "road\ncar",
        "README": "2 classes",
        "train": "a.png",
        "commas": CAR.replace(".", ","),
    }
    for name, text in texts.items():
        write_text(tmp_path / f"{name}.txt", text)
    annotations = read_text(tmp_path, CAR)
    assert {frame.image_path: frame.is_annotated for frame in annotations.frames} == {
        "a": True,
        "commas": False,
        "empty": True,
    }
    assert not draw_frame(annotations.frames[-1]).any()
    (error,) = annotations.errors
    assert "commas.txt" in error


def test_class_names_come_from_the_nearest_dataset_file(tmp_path):
    directory = write_text(tmp_path / "a/b/c/labels/a.txt", CAR).parent
    write_text(directory / "classes.txt", "background\nroad\ncar")
    write_text(tmp_path / "data.yaml", "names: [too, far]")
    unnamed = read_path(directory)
    assert (unnamed.has_class_names, unnamed.class_names) == (False, ["1"])
    write_text(tmp_path / "a/data.yaml", "names: [road, car]")
    assert read_path(directory).class_names == ["road", "car"]
    write_text(tmp_path / "a/b/dataset.yaml", "names:\n  1: bus\n  '0': 30")
    assert read_path(directory).class_names == ["30", "bus"]
    write_text(tmp_path / "a/b/data.yaml", "names: [road, car]")
    with pytest.raises(InputError, match="name different classes"):
        read_path(directory)


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "no 'names'"),
        ("names: {1: road, 2: car}", "indices 0 to 1"),
        ("names: [road, no]", "class 1"),
        ("names: [road", "not valid YAML"),
        ("names: !!python/name:os.getcwd", "not valid YAML"),
        ("names: [person]\nkpt_shape: [17, 2]", "keypoints"),
    ],
)
def test_invalid_dataset_file_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"data\.yaml.*{message}"):
        read_yolo_class_names(write_text(tmp_path / "data.yaml", text))
