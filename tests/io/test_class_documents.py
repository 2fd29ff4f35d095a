import json
import random

import pytest
import yaml

from dalab import InputError
from dalab.io.class_files import read_class_rows
from dalab.io.classes import CAMVID, PASCAL_VOC, ClassSet, build_class_set
from tests.utils.text_files import write_text_file

RED = (255, 0, 0)
BLUE = (0, 0, 255)
NAMES_ONLY = [("road", None, None), ("Car 1", None, None)]
WITH_IDS = [("road", 7, None), ("Car 1", 3, None)]
WITH_COLOURS = [("road", None, RED), ("Car 1", None, BLUE)]
WITH_BACKGROUND = [("background", 0, (0, 0, 0)), ("road", 1, RED), ("Car 1", 2, BLUE)]


def build_objects(name_key, **fields):
    return [
        {name_key: "road", "id": 9001, "color": "#ff0000", **fields},
        {name_key: "Car 1", "id": 9002, "color": [0, 0, 255], **fields},
    ]


@pytest.mark.parametrize("suffix", [".json", ".yaml"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (["road", "Car 1"], NAMES_ONLY),
        ({"road": 7, "Car 1": 3}, WITH_IDS),
        ({"7": "road", "3": "Car 1"}, WITH_IDS),
        ({"model_type": "segformer", "id2label": {"7": "road", "3": "Car 1"}}, WITH_IDS),
        ({"names": ["road", "Car 1"]}, NAMES_ONLY),
        ({"classes": ["road", "Car 1"], "ids": [7, 3]}, WITH_IDS),
        ({"road": [7, 8], "Car 1": [3]}, [*WITH_IDS, ("road", 8, None)]),
        ({"road": [[255, 0, 0], [1, 2, 3]], "Car 1": ["#0000ff"]}, [*WITH_COLOURS, ("road", 0, (1, 2, 3))]),
        (
            [{"name": "car", "id": 1, "attributes": []}, {"name": "road", "id": 0, "attributes": []}],
            [("car", 1, None), ("road", 0, None)],
        ),
        ({"road": {"id": 7}, "Car 1": {"id": 3}}, WITH_IDS),
        ([{"name": "road", "id": 7, "isthing": 0}, {"name": "Car 1", "id": 3, "isthing": 1}], WITH_IDS),
        ({"#ff0000": "road", "#0000ff": "Car 1"}, WITH_COLOURS),
        ({"road": [255, 0, 0], "Car 1": [0, 0, 255]}, WITH_COLOURS),
        ({"classes": ["road", "Car 1"], "palette": [[255, 0, 0], [0, 0, 255]]}, WITH_COLOURS),
        (build_objects("name", type="polygon", attributes=[]), WITH_BACKGROUND),
        ({"classes": build_objects("title", shape="bitmap"), "tags": []}, WITH_BACKGROUND),
        (
            {"labels": build_objects("readable", name="a--b", evaluate=True)},
            [("road", 0, RED), ("Car 1", 1, BLUE)],
        ),
    ],
)
def test_document_layouts(tmp_path, suffix, content, expected):
    text = json.dumps(content) if suffix == ".json" else yaml.safe_dump(content, sort_keys=False)
    assert read_class_rows(write_text_file(tmp_path, text, f"classes{suffix}")) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("train: ../train\nnc: 2\nnames: ['road', 'car']", {0: "road", 1: "car", 3: "background"}),
        ("names: [road]", {0: "background", 1: "road"}),
        ("names:\n  1: no\n  0: 30", {0: "30", 1: "no", 3: "background"}),
        ("masks_dir: masks\nnames: [road, car]", {0: "road", 1: "car"}),
        ("names: [road, Background]", {0: "road", 1: "Background"}),
    ],
)
def test_yolo_classes_include_background_for_polygons(tmp_path, text, expected):
    classes = build_class_set(read_class_rows(write_text_file(tmp_path, text, "data.yaml")))
    assert classes.get_names_by_id() == expected


@pytest.mark.parametrize(
    "classes",
    [
        CAMVID,
        PASCAL_VOC,
        ClassSet(["a", "b"]),
        build_class_set([("a", 1, RED), ("b", 2, BLUE), ("a", 5, (1, 1, 1))]),
    ],
)
def test_stored_class_set_keeps_ids_and_colours(tmp_path, classes):
    path = write_text_file(tmp_path, json.dumps(classes.to_json()), "classes.json")
    actual = build_class_set(read_class_rows(path))
    assert (actual.names, actual.ids, actual.palette) == (classes.names, classes.ids, classes.palette)
    assert actual.get_names_by_id() == classes.get_names_by_id()
    assert actual.get_names_by_colour() == classes.get_names_by_colour()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"version": "5.0", "flags": {}}', "known format.*data.yaml"),
        ("a.yaml", "train: images", "known format"),
        ("a.json", '["road", ', "not valid JSON"),
        ("a.json", '{"car": 1, "car": 2}', "'car' occurs 2 times"),
        ("a.yaml", "names:\n  0: road\n  0: car", "'0' occurs 2 times"),
        ("a.yaml", "names: [road, car]\nlabel_mapping: {7: 0}", "label_mapping"),
        ("a.json", '[{"name": "road", "id": 7, "attributes": []}]', "database key"),
        ("a.yaml", "nc: 3\nnames: [road, car]", "nc is 3"),
        ("a.json", '[{"name": "road", "id": 7, "trainId": 0}]', "'id'.*'trainId'"),
    ],
)
def test_invalid_document_raises_with_path_and_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_class_rows(write_text_file(tmp_path, text, name))


def test_yaml_tags_construct_no_python_objects(tmp_path):
    directory = tmp_path / "created"
    with pytest.raises(InputError):
        read_class_rows(
            write_text_file(tmp_path, f"a: !!python/object/apply:os.mkdir ['{directory}']", "a.yaml")
        )
    assert not directory.exists()


@pytest.mark.filterwarnings("ignore:.*means ignore")
def test_random_documents_give_classes_or_input_error(tmp_path):
    generator = random.Random(0)
    keys = ["name", "names", "id", "ids", "color", "palette", "classes", "nc", "attributes", "0", "1", "road"]
    scalars = [None, True, 0, 1, -1, 255, 0.5, "", "road", "car", "#ff0000", [1, 2, 3], ["road", "car"]]

    def generate_value(depth):
        kind = generator.randrange(3) if depth else 0
        if kind == 0:
            return generator.choice(scalars)
        values = [generate_value(depth - 1) for _ in range(generator.randrange(4))]
        return values if kind == 1 else {generator.choice(keys): value for value in values}

    outcomes = set()
    for _ in range(500):
        path = write_text_file(tmp_path, json.dumps(generate_value(3)), "a.json")
        try:
            outcomes.add(len(build_class_set(read_class_rows(path))) > 1)
        except InputError:
            outcomes.add("error")
    assert outcomes == {True, "error"}
