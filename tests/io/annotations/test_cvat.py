import numpy as np
import pytest

from dalab.utils.errors import InputError
from tests.utils.annotation_writers import (
    HEIGHT,
    WIDTH,
    build_label,
    draw_frame,
    format_cvat_image,
    format_cvat_polygon,
    format_cvat_task,
    format_element,
    format_fields,
    get_vertices,
    read_path,
    write_cvat_file,
    write_text,
)

BOX = (4, 6, 10, 18)
CAR = format_cvat_polygon(get_vertices(*BOX), label="car")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "annotations.xml"


def format_track(*frame_numbers, **attributes):
    """The track is outside on the last of `frame_numbers`, and interpolated on all but the first."""
    shapes = [
        format_cvat_polygon(
            get_vertices(*BOX),
            frame=number,
            keyframe=int(number == frame_numbers[0]),
            outside=int(number == frame_numbers[-1]),
        )
        for number in frame_numbers
    ]
    return format_element("track", *shapes, label="car", **attributes)


@pytest.mark.parametrize("road_z_order, is_road_on_top", [(-1, False), (0, True), (10, True)])
def test_shapes_are_ordered_by_z_order_then_by_file_order(path, road_z_order, is_road_on_top):
    road = format_cvat_polygon(get_vertices(0, 12, 32, 24), label="road", z_order=road_z_order)
    (frame,) = read_path(write_cvat_file(path, format_cvat_image(CAR, road))).frames
    boxes = [(2, *BOX), (1, 0, 12, 32, 24)]
    assert np.array_equal(draw_frame(frame), build_label(*(boxes if is_road_on_top else reversed(boxes))))


def test_rotated_box_is_ignored_and_shapes_without_area_are_counted(path):
    box = format_element("box", label="road", xtl=8, ytl=10, xbr=20, ybr=14, rotation=90)
    others = [
        format_element(tag, label="road") for tag in ("polyline", "points", "skeleton", "tag", "polygon")
    ]
    annotations = read_path(write_cvat_file(path, format_cvat_image(CAR, box, *others)))
    assert np.array_equal(draw_frame(annotations.frames[0]), build_label((255, 12, 6, 16, 18), (2, *BOX)))
    assert annotations.skipped["box without a polygon"] == 1
    assert annotations.skipped.total() == 6


def test_ellipse_is_rotated_clockwise(path):
    ellipse = format_element("ellipse", label="road", cx=16, cy=12, rx=12, ry=4, rotation=45)
    label = draw_frame(read_path(write_cvat_file(path, format_cvat_image(ellipse))).frames[0])
    rows, columns = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    distances = np.hypot((columns - 16 + rows - 12) / 12, (columns - 16 - rows + 12) / 4) / np.sqrt(2)
    assert label[distances < 0.95].all() and not label[distances > 1.05].any()


@pytest.mark.parametrize("width, height", [(3, 2), (2, 1)])
def test_mask_size_may_exclude_the_last_row_and_column(path, width, height):
    mask = format_element(
        "mask", label="road", rle="0, 2, 1, 2, 1", left=5, top=7, width=width, height=height
    )
    (frame,) = read_path(write_cvat_file(path, format_cvat_image(mask))).frames
    assert np.array_equal(draw_frame(frame), build_label((1, 5, 7, 7, 9)))


def test_classes_are_the_labels_with_an_area(path):
    labels = [
        format_fields("label", name="road", color="#804080", type="any"),
        format_fields("label", name="pose", type="skeleton"),
        format_fields("label", name="knee", parent="pose"),
    ]
    meta = format_element("job", format_element("labels", *labels))
    annotations = read_path(
        write_cvat_file(path, format_cvat_image(CAR), format_cvat_image(name="b.png"), meta=meta)
    )
    assert annotations.class_names == ["road", "car"]
    assert annotations.class_colours == {"road": (128, 64, 128)}
    assert [frame.is_annotated for frame in annotations.frames] == [True, False]


def test_track_is_drawn_until_it_is_outside(path):
    meta = (
        format_cvat_task(start_frame=10, stop_frame=19, frame_filter="step=3") + "<source>clip.mp4</source>"
    )
    annotations = read_path(write_cvat_file(path, format_track(13, 16, 19), meta=meta))
    assert annotations.video_name == "clip.mp4"
    assert {frame.frame_index: frame.is_annotated for frame in annotations.frames} == {
        10: False,
        13: True,
        16: True,
        19: False,
    }
    assert np.array_equal(draw_frame(annotations.frames[2]), build_label((2, *BOX)))


@pytest.mark.parametrize(
    "element", [format_track(6, 7, task_id=2), format_cvat_image(CAR, name="frame_000006", task_id=2)]
)
def test_project_frame_numbers_become_indices_in_each_video(path, element):
    tasks = [
        format_cvat_task(id=1, stop_frame=4, source="a.mp4"),
        format_cvat_task(id=2, stop_frame=2, source="b.mp4"),
    ]
    annotations = read_path(
        write_cvat_file(path, element, meta=format_element("project", format_element("tasks", *tasks)))
    )
    (frame,) = [frame for frame in annotations.frames if frame.is_annotated]
    assert (frame.image_path, frame.frame_index, frame.video_name) == ("b/frame_000001", 1, "b.mp4")
    assert annotations.video_name is None


def test_subset_distinguishes_equal_image_names(path):
    annotations = read_path(
        write_cvat_file(path, *(format_cvat_image(CAR, subset=name) for name in ("Train", "Test")))
    )
    assert [frame.image_path for frame in annotations.frames] == ["Train/a.png", "Test/a.png"]


@pytest.mark.parametrize(
    "fields, message",
    [({"mode": "annotation"}, "CVAT for images"), ({"stop_frame": 10**30}, "video frames allowed")],
)
def test_unsupported_video_export_is_an_error(path, fields, message):
    with pytest.raises(InputError, match=message):
        read_path(write_cvat_file(path, format_track(0, 1), meta=format_cvat_task(**fields)))


def test_entity_declarations_are_rejected(path):
    write_text(path, '<!DOCTYPE annotations [<!ENTITY a "b">]><annotations><meta>&a;</meta></annotations>')
    with pytest.raises(InputError, match=r"annotations\.xml is not valid XML"):
        read_path(path)
