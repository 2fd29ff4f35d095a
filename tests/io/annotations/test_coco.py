import numpy as np
import pytest

from dalab.utils.errors import InputError
from tests.utils.annotation_writers import (
    HEIGHT,
    WIDTH,
    build_coco_annotation,
    build_coco_image,
    build_label,
    draw_frame,
    encode_coco_mask,
    get_coordinates,
    get_vertices,
    read_path,
    write_coco_file,
)

ROAD_BOX = (0, 12, 32, 24)
CAR_BOX = (4, 14, 10, 18)
ROAD = build_coco_annotation(1, [get_coordinates(*ROAD_BOX)])
CAR_MASK = build_label((1, *CAR_BOX))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "coco.json"


@pytest.mark.parametrize(
    "segmentation",
    [
        [get_coordinates(*CAR_BOX)],
        get_coordinates(*CAR_BOX),
        [get_vertices(*CAR_BOX)],
        get_vertices(*CAR_BOX),
        [list(CAR_BOX)],
        [[[10, 18], [4, 14]]],
        encode_coco_mask(CAR_MASK, is_compressed=False),
        encode_coco_mask(CAR_MASK, is_compressed=True),
    ],
)
def test_smaller_shape_is_on_top_in_every_encoding(path, segmentation):
    car = build_coco_annotation(
        2, segmentation, bbox=[4, 14, 6, 4], iscrowd=int(isinstance(segmentation, dict))
    )
    annotations = read_path(write_coco_file(path, [car, ROAD]))
    assert np.array_equal(draw_frame(annotations.frames[0]), build_label((1, *ROAD_BOX), (2, *CAR_BOX)))
    assert not annotations.skipped


@pytest.mark.parametrize(
    "segmentation, reason",
    [
        ([], "box without a polygon"),
        (None, "box without a polygon"),
        ([[7, 12, 7, 16]], "fewer than 3 points"),  # the centre and an edge point of a circle
        ([[0, 0, 1e12, 0, 5, 5]], "far outside"),
        ([[0, 0, float("nan"), 0, 5, 5]], "invalid coordinates"),
        ([[0, 0, 9, 0, 5, 5, 1]], "invalid coordinates"),
        ({"size": [WIDTH, HEIGHT], "counts": [768]}, "size differs"),
        ({"size": [HEIGHT, WIDTH], "counts": [5, 9999]}, "invalid run lengths"),
        ({"size": [HEIGHT, WIDTH], "counts": [-1, 769]}, "invalid run lengths"),
        ({"size": [HEIGHT, WIDTH], "counts": "0oooooo0"}, "invalid run lengths"),
        ("round", "invalid field"),
    ],
)
def test_box_of_unusable_annotation_is_ignored_below_other_shapes(path, segmentation, reason):
    car = build_coco_annotation(2, segmentation, bbox=[4, 8, 6, 8])
    annotations = read_path(write_coco_file(path, [ROAD, car]))
    assert np.array_equal(draw_frame(annotations.frames[0]), build_label((255, 4, 8, 10, 16), (1, *ROAD_BOX)))
    (actual_reason,) = annotations.skipped.elements()
    assert reason in actual_reason
    with pytest.raises(InputError, match=rf"coco\.json.*no usable polygon.*{reason}"):
        read_path(write_coco_file(path, [car]))


def test_ids_match_across_strings_and_numbers(path):
    annotations = read_path(write_coco_file(path, [ROAD | {"image_id": "1", "category_id": 1.0}]))
    assert np.array_equal(draw_frame(annotations.frames[0]), build_label((1, *ROAD_BOX)))


def test_unknown_image_and_category_are_counted(path):
    unknown_category = build_coco_annotation(9, [get_coordinates(*CAR_BOX)])
    annotations = read_path(write_coco_file(path, [ROAD, ROAD | {"image_id": 9}, unknown_category]))
    assert annotations.skipped == {
        "annotation of an unknown image": 1,
        "annotation of an unknown category": 1,
    }
    assert np.array_equal(draw_frame(annotations.frames[0]), build_label((1, *ROAD_BOX), (255, *CAR_BOX)))


@pytest.mark.parametrize(
    "image, message", [(build_coco_image(1, "b.png"), "same id 1"), (build_coco_image(2), "listed 2 times")]
)
def test_ambiguous_images_are_errors_and_others_are_read(path, image, message):
    images = [build_coco_image(), image, build_coco_image(3, "c.png")]
    annotations = read_path(
        write_coco_file(path, [ROAD | {"image_id": index} for index in (1, 2, 3)], images)
    )
    assert [frame.image_path for frame in annotations.frames if frame.is_annotated] == ["c.png"]
    (error,) = annotations.errors
    assert "coco.json" in error and "a.png" in error and message in error


def test_duplicate_category_id_is_an_error(path):
    with pytest.raises(InputError, match="'road' and 'car' have the same id 1"):
        read_path(
            write_coco_file(path, [ROAD], categories=[{"id": 1, "name": "road"}, {"id": 1, "name": "car"}])
        )


def test_paths_null_sizes_and_byte_order_mark(path):
    images = [build_coco_image(1, "../../a.png", width=None), build_coco_image(2, "C:\\data\\b.png")]
    write_coco_file(path, [ROAD], images)
    path.write_text(path.read_text(), encoding="utf-8-sig")
    annotations = read_path(path)
    assert [(frame.image_path, frame.is_annotated) for frame in annotations.frames] == [
        ("a.png", True),
        ("data/b.png", False),
    ]
    assert annotations.skipped.total() == 1
    assert np.array_equal(draw_frame(annotations.frames[0]), build_label((1, *ROAD_BOX)))


def test_roboflow_project_category_is_a_class_only_if_used(path):
    categories = [
        {"id": 0, "name": "streets", "supercategory": "none"},
        {"id": 1, "name": "road", "supercategory": "streets"},
        {"id": 2, "name": "_background_", "supercategory": "streets"},
    ]
    assert read_path(write_coco_file(path, [ROAD], categories=categories)).class_names == [
        "road",
        "background",
    ]
    write_coco_file(path, [ROAD | {"category_id": 0}], categories=categories)
    assert read_path(path).class_names == ["streets", "road", "background"]


def test_class_count_is_limited(path):
    categories = [{"id": index, "name": f"class {index}"} for index in range(254)]
    assert len(read_path(write_coco_file(path, [ROAD], categories=categories[:-1])).class_names) == 253
    with pytest.raises(InputError, match="254 classes"):
        read_path(write_coco_file(path, [ROAD], categories=categories))
