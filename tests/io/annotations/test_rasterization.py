import numpy as np
import pytest
from pycocotools import mask as coco_mask

from dalab.utils.errors import InputError
from tests.utils.annotation_writers import (
    HEIGHT,
    WIDTH,
    build_coco_annotation,
    build_coco_image,
    draw_frame,
    encode_coco_mask,
    get_coordinates,
    read_path,
    write_coco_file,
)


def read_frame(tmp_path, segmentation, **image_fields):
    annotations = [build_coco_annotation(1, segmentation)]
    return read_path(
        write_coco_file(tmp_path / "a.json", annotations, [build_coco_image(**image_fields)])
    ).frames[0]


def test_random_polygons_match_pycocotools(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(100):
        polygons = [
            rng.uniform(-15, 45, 2 * rng.integers(3, 9)).round(1).tolist() for _ in range(rng.integers(1, 4))
        ]
        expected = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, HEIGHT, WIDTH)))
        label = draw_frame(read_frame(tmp_path, polygons))
        assert np.array_equal(label, expected)
        assert label.dtype == np.uint8 and label.flags.c_contiguous


def test_polygon_is_decoded_only_in_its_columns(tmp_path):
    frame = read_frame(tmp_path, [get_coordinates(5000, 7, 5003, 9)], width=8000)
    assert frame.shapes[0].geometry.decode_mask(HEIGHT, 8000).mask.shape == (HEIGHT, 3)


@pytest.mark.parametrize(
    "height, width, message", [(WIDTH, HEIGHT, "24x32.*transposed"), (48, 64, "64x48. Use")]
)
def test_size_mismatch_is_an_error(tmp_path, height, width, message):
    frame = read_frame(tmp_path, [get_coordinates(0, 0, 4, 4)])
    with pytest.raises(InputError, match=rf"a\.json states the size 32x24.*a\.png.*{message}"):
        draw_frame(frame, height=height, width=width)


def test_mask_size_is_checked_if_the_image_size_is_null(tmp_path):
    frame = read_frame(tmp_path, encode_coco_mask(np.ones((4, 6)), is_compressed=True), width=None)
    with pytest.raises(InputError, match="mask of size 6x4"):
        draw_frame(frame)


def test_polygon_perimeter_is_limited(tmp_path):
    frame = read_frame(tmp_path, [[0, 0, 100_000, 5] * 100], width=None)
    with pytest.raises(InputError, match="perimeter"):
        draw_frame(frame)
