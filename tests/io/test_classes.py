import json

import pytest

from dalab import InputError
from dalab.io.classes import CAMVID, PASCAL_VOC, ClassSet, build_class_set, match_class_order


def test_repeated_names_form_one_class_and_survive_json():
    rows = [
        ("sky", None, (1, 1, 1)),
        ("car", None, (2, 2, 2)),
        ("void", None, (0, 0, 0)),
        ("Car", None, (3, 3, 3)),
    ]
    classes = build_class_set(rows)
    assert classes.names == ["sky", "car"]
    assert classes.get_names_by_id() == {0: "sky", 1: "car", 2: None, 3: "car"}
    assert classes.get_names_by_colour() == {
        (0, 0, 0): None,
        (1, 1, 1): "sky",
        (2, 2, 2): "car",
        (3, 3, 3): "car",
    }
    assert ClassSet(**json.loads(json.dumps(classes.to_json()))) == classes


def test_json_omits_empty_extras():
    assert not {"extra_ids", "extra_colours"} & set(CAMVID.to_json())


def test_shared_colour_is_display_only_with_ids_and_an_error_without():
    assert build_class_set([("a", 0, (1, 1, 1)), ("b", 1, (1, 1, 1))]).get_names_by_colour() == {}
    with pytest.raises(InputError, match=r"colour \(1, 1, 1\): 'a' and 'b'"):
        build_class_set([("a", None, (1, 1, 1)), ("b", None, (1, 1, 1))])


def test_named_class_with_ignore_index_is_void_with_warning():
    with pytest.warns(UserWarning, match="'border' has the id 255"):
        classes = build_class_set([("a", 0, None), ("b", 1, None), ("border", 255, None)])
    assert classes.get_names_by_id() == {0: "a", 1: "b", 255: None}


def test_find_index_prefers_own_name_to_synonym_and_included_name():
    classes = ClassSet(
        ["_background_", "tree", "vegetation", "person"], includes={"tree": ["pedestrian", "bush"]}
    )
    names = ["Background", "tree", "vegetation", "pedestrian", "bush", "sky"]
    assert [classes.find_index([name]) for name in names] == [0, 1, 2, 3, 1, 255]
    assert classes.find_index(["sky", "person", "tree"]) == 3


def test_class_order_is_matched_by_name_or_synonym():
    classes = ClassSet(["road", "Person", "car"])
    assert match_class_order(classes, ClassSet(["pedestrian", "car", "road"])) == [2, 0, 1]
    assert match_class_order(classes, ClassSet(["road", "person", "car", "sky"])) is None


def test_pascal_voc_matches_mmsegmentation():
    from mmseg.datasets import PascalVOCDataset

    assert PASCAL_VOC.names == list(PascalVOCDataset.METAINFO["classes"])
    assert PASCAL_VOC.palette == [tuple(colour) for colour in PascalVOCDataset.METAINFO["palette"]]
    assert PASCAL_VOC.get_names_by_colour()[224, 224, 192] is None
