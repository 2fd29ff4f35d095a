import copy
import json
import pickle
import random
import re
import sys
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

from dalab.io.annotations import discovery
from dalab.utils.errors import InputError
from tests.utils import annotation_writers as writers
from tests.utils.annotation_writers import CLASS_NAMES, build_label, draw_frame, read_path, write_text

WRITERS = {
    "coco_polygons": writers.write_coco_labels,
    "coco_run_lengths": partial(writers.write_coco_labels, encoding="run_lengths"),
    "coco_compressed": partial(writers.write_coco_labels, encoding="compressed"),
    "labelme_polygons": writers.write_labelme_labels,
    "labelme_masks": partial(writers.write_labelme_labels, use_masks=True),
    "cvat_polygons": writers.write_cvat_image_labels,
    "cvat_masks": partial(writers.write_cvat_image_labels, use_masks=True),
    "cvat_video_polygons": writers.write_cvat_video_labels,
    "cvat_video_masks": partial(writers.write_cvat_video_labels, use_masks=True),
    "yolo": writers.write_yolo_labels,
}
LABELS = {"a": build_label((1, 0, 22, 32, 24), (2, 4, 21, 10, 23))}
INVALID_VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    1e308,
    10**30,
    10**400,
    float("nan"),
    "",
    "x",
    "..",
    [],
    [[]],
    {},
    [1, 2],
    [None],
]
OTHER_FILES = {
    "a_gtFine_polygons.json": ('{"imgHeight": 4, "imgWidth": 4, "objects": []}', "Cityscapes polygons"),
    "a.xml": ("<annotation><object><bndbox/></object></annotation>", "Pascal VOC"),
    "settings.json": ('{"images": 3}', "keys .'images'"),
    "predictions.json": ("[1]", "JSON list"),
    "notes.json": ("{", "not valid JSON"),
    "classes.txt": ("0 road 128 64 128\n1 128 64 128 255", "text file"),
    "train.txt": ("0001 1\n0002 -1", "text file"),
    "empty.txt": ("", "text file"),
    "data.yaml": ("names: [road]", "directory of the label files"),
}
parametrize_writers = pytest.mark.parametrize("write_labels", WRITERS.values(), ids=list(WRITERS))


@parametrize_writers
def test_random_labels_round_trip(tmp_path, write_labels):
    rng = np.random.default_rng(0)
    class_names = ["road", "traffic light", "véhicule"]
    for trial in range(4):
        height, width = rng.integers(2, 14, 2).tolist()
        labels = {name: rng.integers(0, 4, (height, width)) for name in ("a", "day/b")}
        annotations = read_path(write_labels(tmp_path / str(trial), labels, class_names))
        assert not annotations.skipped and not annotations.errors
        assert annotations.class_names == class_names
        for frame, label in zip(pickle.loads(pickle.dumps(annotations.frames)), labels.values(), strict=True):
            assert frame.is_annotated
            assert np.array_equal(draw_frame(frame, class_names, height, width), label)


@parametrize_writers
def test_format_is_detected_among_other_files(tmp_path, write_labels):
    for name, (text, _) in OTHER_FILES.items():
        write_text(tmp_path / "other" / name, text)
    (tmp_path / "other/data.yaml").unlink()
    write_labels(tmp_path, LABELS, CLASS_NAMES)
    (frame,) = [frame for frame in read_path(tmp_path).frames if frame.shapes]
    assert np.array_equal(draw_frame(frame), LABELS["a"])


def test_other_files_are_no_annotations(tmp_path):
    for name, (text, message) in OTHER_FILES.items():
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            read_path(write_text(tmp_path / name, text))
    assert read_path(tmp_path) is None


@pytest.mark.parametrize(
    "name, message",
    [
        ("coco_polygons", "b/annotations.json"),
        ("cvat_masks", "b/annotations.xml"),
        ("labelme_masks", "LabelMe"),
        ("yolo", "YOLO"),
    ],
)
def test_several_annotation_sets_are_named(tmp_path, name, message):
    writers.write_coco_labels(tmp_path / "a", LABELS, CLASS_NAMES)
    WRITERS[name](tmp_path / "b", LABELS, CLASS_NAMES)
    with pytest.raises(InputError, match=rf"a/annotations\.json, {message}"):
        read_path(tmp_path)


@pytest.mark.parametrize("name", ["coco_polygons", "cvat_masks"])
def test_truncated_or_oversized_file_in_a_directory_is_an_error(tmp_path, monkeypatch, name):
    path = WRITERS[name](tmp_path, LABELS, CLASS_NAMES)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match=f"{path.name} is not valid"):
        read_path(tmp_path)
    monkeypatch.setattr(discovery, "MAX_ANNOTATION_BYTES", 10)
    with pytest.raises(InputError, match=f"{path.name} is larger"):
        read_path(tmp_path)


def replace_random_value(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(INVALID_VALUES)
    value = copy.copy(value)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = replace_random_value(value[key], rng)
    return value


def mutate_content(content, suffix, rng):
    if rng.random() < 0.3:
        index = rng.randrange(len(content))
        return content[:index] + rng.randbytes(rng.randrange(3)) + content[index + 1 :]
    if suffix == ".json":
        return json.dumps(replace_random_value(json.loads(content), rng)).encode()
    token = rng.choice(list(re.finditer(rb"[\d.]+|road|car", content)))
    return content[: token.start()] + str(rng.choice(INVALID_VALUES)).encode() + content[token.end() :]


@parametrize_writers
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_mutated_files_give_a_label_or_an_input_error(tmp_path, write_labels):
    rng = random.Random(0)
    path = write_labels(tmp_path, LABELS, CLASS_NAMES)
    originals = {file: file.read_bytes() for file in sorted(tmp_path.rglob("*.*"))}
    for file, content in originals.items():
        for _ in range(100):
            file.write_bytes(mutate_content(content, file.suffix, rng))
            with suppress(InputError):
                annotations = read_path(path)
                for frame in annotations.frames if annotations else []:
                    assert draw_frame(frame, annotations.class_names).shape == LABELS["a"].shape
        file.write_bytes(content)


def count_calls(function):
    """Return the number of Python and C function calls in `function`, a deterministic measure of CPU time."""
    events = []
    sys.setprofile(lambda _frame, event, _argument: events.append(event))
    try:
        function()
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


@parametrize_writers
def test_work_is_linear_in_the_image_count(tmp_path, write_labels):
    call_counts = []
    for image_count in (4, 40):
        path = write_labels(
            tmp_path / str(image_count), dict.fromkeys(map(str, range(image_count)), LABELS["a"]), CLASS_NAMES
        )
        read_path(path)  # excludes imports from the count
        call_counts.append(count_calls(partial(read_path, path)))
    assert call_counts[1] <= 10.5 * call_counts[0]
