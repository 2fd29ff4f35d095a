"""Tests of delimited class files, with a header (class_tables) and without (class_lists)."""

import csv
import random

import pytest

from dalab import InputError
from dalab.io.class_files import MAX_CLASS_FILE_BYTES, read_class_rows
from dalab.io.class_loading import load_classes
from tests.utils.text_files import fuzz_text_reader, write_text_file

pytestmark = pytest.mark.filterwarnings("ignore:.*(title|means ignore)")
NAMES = ["road", "traffic light", "car"]


@pytest.mark.parametrize(
    "text",
    [
        "road\ntraffic light\ncar",
        "\ufeffroad \r\n\r\ntraffic light\r\n\r\ncar\r\n,,\r\n",
        "# my classes\nroad\ntraffic light\ncar\nvoid\n",
        "Street survey\n\nClass name\nroad\ntraffic light\ncar\n",
        "road, traffic light, car",
        "Classes of my survey\nroad\ntraffic light\ncar",
        "id,note,name\n0,checked 2 times,road\n1,,traffic light\n2,new,car",
        'id,note,name\n0,"two\nlines",road\n1,,traffic light\n2,new,car',
        "2 car\n0 road\n1 traffic light\n255 ignore",
        'Street survey 2026 edition\n"id";"name"\n0;"road"\n1;"traffic light"\n2;"car"',
        "name\tid\nroad\t0\ntraffic light\t1.0\ncar\t2",
        "name\t\tid\nroad\t\t0\ntraffic light\t1\ncar\t\t\t2",
        "car=2\nroad=0\ntraffic light=1",
        "car (2)\nroad (0)\ntraffic light (1)",
        "[2] car\n[0] road\n[1] traffic light",
        "2) car\n0) road\n1) traffic light",
        "2 - car\n0 - road\n1 - traffic light",
        "2 -> car\n0 -> road\n1 -> traffic light",
        "car=>2\nroad=>0\ntraffic light=>1",
        "name,byte\ncar,0x02\nroad,0x00\ntraffic light,0x01",
        "No.,Class Name\n2,car\n0,road\n1,traffic light",
        "| id | name |\n|---|---|\n| 2 | car |\n| 0 | road |\n| 1 | traffic light |",
        "car=2, road=0, traffic light=1",
        "2: car  # and vans\n0: road\n1: traffic light\n-1: licence plate",
        ",name,id\n0,car,2\n1,road,0\n2,traffic light,1",
        ",name\n0,road\n1,traffic light\n2,car",
        "label,name\n2,car\n0,road\n1,traffic light",
        "id name\n2 car\n0 road\n1 traffic light",
        "Survey\n0 road\n1 traffic light\n2 car",
        "Klasse;Wert\ncar;2\nroad;0\ntraffic light;1",
        "name,trainId,category\nego,255,void\ncar,2,vehicle\nroad,0,flat\nrail,255,\ntraffic light,1,",
        "{0: 'road', 1: 'traffic light', 2: 'car'}",
    ],
)
def test_names_and_ids_are_read_from_common_layouts(tmp_path, text):
    classes = load_classes(write_text_file(tmp_path, text))
    assert (classes.names, classes.ids) == (NAMES, [0, 1, 2])


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3\troad\n4 5 6\t\ttraffic light\n7 8 9\tcar\n0 0 0\tVoid",
        "1 2 3 road\n4 5 6 traffic light\n7 8 9 car",
        "7 8 9 car 2\n1 2 3 road 0\n4 5 6 traffic light 1",
        "name,r,g,b\nroad,1,2,3\ntraffic light,4,5,6\ncar,7,8,9",
        "name,color\nroad,1,2,3\ntraffic light,4,5,6\ncar,7,8,9",
        'name,bgr\nroad,"3,2,1"\ntraffic light,"6,5,4"\ncar,"9,8,7"',
        "name b g r\nroad 3 2 1\ntraffic light 6 5 4\ncar 9 8 7",
        "# name,b,g,r\nroad,3,2,1\ntraffic light,6,5,4\ncar,9,8,7",
        "# label:color_rgb:parts:actions\nroad:1,2,3::\ntraffic light:4,5,6::\ncar:7,8,9:door,wheel:",
        "road:1,2,3::\ntraffic light:4,5,6::\ncar:7,8,9::",
        "road 1,2,3\ntraffic light 4,5,6\ncar 7,8,9",
        "0 road #010203\n1 traffic light #040506\n2 car #070809",
        "#010203 road\n#040506 traffic light\n#070809 car",
        "road (1, 2, 3)\ntraffic light (4, 5, 6)\ncar (7, 8, 9)",
        "0,road,(1,2,3)\n1,traffic light,(4,5,6)\n2,car,(7,8,9)",
        "car,2,7,8,9\nroad,0,1,2,3\ntraffic light,1,4,5,6",
        "name,r,g,b,id\ncar,7,8,9,2\nroad,1,2,3,0\ntraffic light,4,5,6,1",
        "id,name,blue,green,red\n0,road,3,2,1\n1,traffic light,6,5,4\n2,car,9,8,7",
    ],
)
def test_colours_are_read_from_common_layouts(tmp_path, text):
    classes = load_classes(write_text_file(tmp_path, text))
    assert (classes.names, classes.palette) == (NAMES, [(1, 2, 3), (4, 5, 6), (7, 8, 9)])


@pytest.mark.parametrize("title", ["trainId", "train_id", "Pixel Value", "code", "Idx", "labelId", "CLASSID"])
def test_id_column_is_kept_under_any_usual_title(tmp_path, title):
    path = write_text_file(tmp_path, f"{title}, Class\n7, car\n1, road")
    assert read_class_rows(path) == [("car", 7, None), ("road", 1, None)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("class_0\nclass_1\nlabel2", {0: "class_0", 1: "class_1", 2: "label2"}),
        ("road\ncar\nlabel\nsky", {0: "road", 1: "car", 2: "label", 3: "sky"}),
        ("Class A\nClass B\nred label", {0: "Class A", 1: "Class B", 2: "red label"}),
        ("name,note\nroad,paved\nlabel,sticker", {0: "road", 1: "label"}),
        ("road\nname\nsky", {0: "road", 1: "name", 2: "sky"}),
        ("__ignore__\n_background_\nroad", {0: "_background_", 1: "road"}),
        ('id,name\n1,"car, van"\n2,road', {1: "car, van", 2: "road"}),
        ('"car, van"\nroad', {0: "car, van", 1: "road"}),
        ("road\nlane 1\nlane 2", {0: "road", 1: "lane 1", 2: "lane 2"}),
        ("name\nlane 1\nlane 2", {0: "lane 1", 1: "lane 2"}),
        ("5,Car 1\n6,Car 2", {5: "Car 1", 6: "Car 2"}),
        ("5 road\n6 lane 2", {5: "road", 6: "lane 2"}),
        ('"lane 1" 5\n"lane 2" 6', {5: "lane 1", 6: "lane 2"}),
        ("0 0 0 road\n1 1 1 lane 2\n2 2 2 car", {0: "road", 1: "lane 2", 2: "car"}),
        ("road:0,0,0::\n2 wheeler:1,1,1::", {0: "road", 1: "2 wheeler"}),
        ("0 unlabelled\n1 road\n7 car\n6 road\n9 void", {0: None, 1: "road", 6: "road", 7: "car", 9: None}),
    ],
)
def test_names_are_not_mistaken_for_headers_or_values(tmp_path, text, expected):
    assert load_classes(write_text_file(tmp_path, text)).get_names_by_id() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no classes"),
        ("road", "2 to 254"),
        ("id,name,r,g,b", "no classes"),
        ("road\nRoad", "name 'road'"),
        ("0 road\n0 car", "id 0"),
        ("0 road\n1 sky\ncar\n3 bus", "line 3"),
        ("background\nroad 1\ncar 2", "line 1"),
        ("road\nsky\ncar\nvoid 255", "line 4"),
        ("road 1 2 3\ncar 1 2 300", "line 2"),
        ("Street survey\n\nroad\nsky\ncar", "title or a class"),
        ("road\ncar".encode("utf-16"), "UTF-8"),
        ("name,id,trainId\nroad,7,0\ncar,26,1", "'id'.*'trainId'.*Keep only"),
        ("name,count\nroad,7\ncar,26", "'count'.*may be class ids"),
        ("id,name,weight\n0,road,0.5\n1,car,2", "'weight'"),
        ("id,name\n0,road\n,car", "line 3.*integer"),
        ("id,name\n0,road\n1,car, van", "line 3.*more cells"),
        ("road 7 0\ncar 26 1", "line 1.*header"),
        ("road,128,64,128,0\ncar,0,0,142,1", "r,g,b,id"),
        ("lane 1,1,2,3\nlane 2,4,5,6", "id or part of the name"),
        ('road\n"car\nsky', "line 2.*quotation mark"),
        ("0 road\n1000 car", "'car' has the id 1000"),
        ("7 road\n26 car\n255 border", "'border' has the id 255"),
        ("1-car\n0-road", "'1-car' may be an id"),
    ],
)
def test_ambiguous_file_raises_with_path_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"list\.txt.*{cause}"):
        load_classes(write_text_file(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    ['name,ids\nroad,"3,4"\ncar,7', "road: 3, 4\ncar: 7", "name,range\ncar,7-7\nroad,3-4"],
)
def test_row_may_list_several_ids(tmp_path, text):
    assert load_classes(write_text_file(tmp_path, text)).get_names_by_id() == {3: "road", 4: "road", 7: "car"}


def test_row_may_list_several_colours(tmp_path):
    classes = load_classes(write_text_file(tmp_path, "road #010101 #020202\ncar #030303\nsky #040404"))
    assert classes.get_names_by_id() == {0: "road", 1: "car", 2: "sky"}
    assert classes.extra_colours == {"road": [(2, 2, 2)]}


def test_oversized_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="larger than the 1 MB"):
        read_class_rows(write_text_file(tmp_path, "a" * (MAX_CLASS_FILE_BYTES + 1)))


def test_random_tables_round_trip(tmp_path):
    generator = random.Random(0)
    names = ["car, van", "lane 2", "label", "name", 'the "other"', "a;b", "x:y", "straße", "2 wheeler"]
    path = tmp_path / "classes.csv"
    for _ in range(100):
        expected = [
            (name, generator.randrange(255), tuple(generator.choices(range(256), k=3)))
            for name in generator.sample(names, generator.randint(2, 6))
        ]
        titles = ["name", "id", "r", "g", "b"]
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(
                file,
                generator.sample(titles, len(titles)),
                delimiter=generator.choice(",;\t|"),
                quoting=generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            )
            writer.writeheader()
            for name, class_id, colour in expected:
                writer.writerow(dict(zip(titles, (name, class_id, *colour), strict=True)))
        assert read_class_rows(path) == expected


def test_random_text_gives_classes_or_input_error(tmp_path):
    fuzz_text_reader(tmp_path, load_classes)
