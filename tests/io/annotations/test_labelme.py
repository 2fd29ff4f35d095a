import pickle

import numpy as np
import pytest

from tests.utils.annotation_writers import (
    HEIGHT,
    WIDTH,
    build_label,
    build_labelme_shape,
    draw_frame,
    encode_png,
    get_vertices,
    read_path,
    write_labelme_file,
    write_text,
)

BOX = (4, 6, 10, 18)
CAR = build_labelme_shape("car", get_vertices(*BOX))


@pytest.mark.parametrize(
    "shape",
    [
        {"label": "car", "points": get_vertices(*BOX)},
        CAR | {"shape_type": None},
        CAR | {"shape_type": "oriented_rectangle"},
        CAR | {"shape_type": "rectangle"},
        build_labelme_shape("car", [[10, 6], [4, 18]], "rectangle"),
        build_labelme_shape("car", [[4, 6], [9, 17]], "mask", mask=encode_png(np.ones((12, 6)))),
    ],
)
def test_shape_types_cover_the_same_box(tmp_path, shape):
    (frame,) = read_path(write_labelme_file(tmp_path / "a.json", [shape])).frames
    assert np.array_equal(draw_frame(frame), build_label((2, *BOX)))


def test_circle_covers_pixels_within_its_radius(tmp_path):
    circle = build_labelme_shape("road", [[15, 12], [21, 20]], "circle")
    label = draw_frame(read_path(write_labelme_file(tmp_path / "a.json", [circle])).frames[0])
    rows, columns = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    distances = np.hypot(columns - 15, rows - 12)
    assert label[distances < 9.8].all() and not label[distances > 10.2].any()


@pytest.mark.parametrize(
    "left, top, expected_box", [(-2, -3, (0, 0, 3, 2)), (30, 21, (30, 21, 32, 24)), (-9, 40, (0, 0, 0, 0))]
)
def test_mask_is_clipped_to_the_image(tmp_path, left, top, expected_box):
    shape = build_labelme_shape(
        "road", [[left, top], [left + 4, top + 4]], "mask", mask=encode_png(np.ones((5, 5)))
    )
    (frame,) = read_path(write_labelme_file(tmp_path / "a.json", [shape])).frames
    assert np.array_equal(draw_frame(frame), build_label((1, *expected_box)))


def test_later_shape_is_on_top_and_unusable_shapes_are_counted(tmp_path):
    road = build_labelme_shape("road", get_vertices(0, 12, 32, 24))
    unusable = [CAR | {"shape_type": name} for name in ("line", "linestrip", "point", "star")]
    unusable += [CAR | {"points": [[1, 1]]}, CAR | {"shape_type": "mask", "mask": "AAAA"}, None]
    annotations = read_path(write_labelme_file(tmp_path / "a.json", [CAR, road, *unusable]))
    assert np.array_equal(draw_frame(annotations.frames[0]), build_label((2, *BOX), (1, 0, 12, 32, 24)))
    assert list(annotations.skipped.values()) == [1] * len(unusable)


def test_directory_uses_file_names_and_reports_unreadable_files(tmp_path):
    shapes = [CAR | {"label": name} for name in ("road", "__ignore__", "_background_")]
    write_labelme_file(tmp_path / "day/a.1.json", shapes, imagePath="C:\\old.png", imageData="A" * 100_000)
    write_labelme_file(tmp_path / "empty.json", [])
    write_labelme_file(tmp_path / "null.json", [CAR], imageWidth=None, imageHeight=None)
    write_text(tmp_path / "truncated.json", '{"version": "5')
    write_text(tmp_path / "settings.json", "{}")
    annotations = read_path(tmp_path)
    assert annotations.class_names == ["background", "car", "road", "ignore"]
    assert [(frame.image_path, frame.is_annotated) for frame in annotations.frames] == [
        ("day/a.1", True),
        ("empty", False),
        ("null", True),
    ]
    assert np.array_equal(draw_frame(annotations.frames[2]), build_label((2, *BOX)))
    (error,) = annotations.errors
    assert "truncated.json is not valid JSON" in error
    assert len(pickle.dumps(annotations)) < 10_000
