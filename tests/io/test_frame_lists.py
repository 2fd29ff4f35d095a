import difflib
import random
from unittest.mock import patch

import pytest

from dalab import InputError
from dalab.io.frame_lists import MAX_TITLE_ROWS, read_frame_list
from tests.utils.text_files import fuzz_text_reader, write_text_file

pytestmark = pytest.mark.filterwarnings(r"ignore:[\s\S]*title")
FRAMES = ["ulm/ulm_000001", "ulm/ulm_000002", "jena/my frame", "a/same", "b/same"]
NUMBERED_FRAMES = list("0123456789")


@pytest.mark.parametrize(
    "text",
    [
        "ulm_000002\nmy frame",
        "\ufeffULM_000002.PNG\r\n\r\njena\\my frame.jpg\r\n",
        "leftImg8bit/train/ulm/ulm_000002_leftImg8bit.png "
        "gtFine/train/ulm/ulm_000002_gtFine_labelIds.png\nmy frame",
        'Frames to label\nfile;note\n"ulm_000002";good\nmy frame;dark',
        "./images/train/ulm/ulm_000002.jpg\n#ulm/ulm_000001.jpg\n./my frame.jpg",
    ],
)
def test_entries_match_with_or_without_directories_and_suffixes(tmp_path, text):
    assert read_frame_list(write_text_file(tmp_path, text), FRAMES) == {"ulm/ulm_000002", "jena/my frame"}


@pytest.mark.parametrize(
    "text",
    [
        ",image\n0,7.png\n1,8.png\n2,9.png\n",
        ",image\n0,7\n1,8\n2,9\n",
        ",0\n0,7\n1,8\n2,9\n",
        "0,7.png\n1,8.png\n2,9.png\n",
        "objects,frame\n3,7\n3,8\n1,9\n",
        "7.png,8.png,9.png\n",
        "a/7.png a/8.png a/9.png",
        "7 8 9",
        "7 -1\n8 -1\n9 -1",
        "JPEGImages/7.jpg Masks/7.png\nJPEGImages/8.jpg Masks/8.png\nJPEGImages/9.jpg Masks/9.png",
    ],
)
def test_frame_column_is_selected_among_numbers(tmp_path, text):
    assert read_frame_list(write_text_file(tmp_path, text), NUMBERED_FRAMES) == {"7", "8", "9"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ulm_000009\nulm_000001", "line 1.*no frame"),
        ("ulm_000001\nbonn", "line 2.*no frame"),
        ("same", "a/same or b/same"),
        ("jena/ulm_000001", "no frame"),
        ("\n", "lists no frame"),
        ("0,7\n1,8", "columns 1 and 2 name different frames"),
        ("6.png,7.png\n8.png,9.png", "columns 1 and 2 name different frames"),
        ("0,x\n1,y", "row numbers or frames"),
        (",image\n0,x\n1,y", "no frame"),
        ("0,70.png\n1,80.png", "no frame '70.png'"),
        ("7.png,80.png", "no frame '80.png'"),
        ("7,8,90", "no frame '90'"),
        ("0\n7.png\n8.png", "line 1.*header or a frame"),
    ],
)
def test_ambiguous_list_raises_with_line_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_frame_list(write_text_file(tmp_path, text), FRAMES + NUMBERED_FRAMES)


def test_random_subsets_of_unusual_names_round_trip(tmp_path):
    generator = random.Random(0)
    names = ["v1.2", "v1.3", "b_jpg.rf.0f", "scan.png", "a, b", "c d", "#5", "x/1.5", "Up", "up", "it's", "7"]
    for _ in range(100):
        expected = generator.sample(names, generator.randint(1, 6))
        suffix = generator.choice(["", ".jpg"])
        text = "\n".join(name + suffix for name in expected)
        assert read_frame_list(write_text_file(tmp_path, text), names) == set(expected)


def test_list_of_another_dataset_scans_the_frames_a_bounded_number_of_times(tmp_path):
    path = write_text_file(tmp_path, "other name\n" * 100)
    with patch.object(difflib, "get_close_matches", return_value=[]) as scan, pytest.raises(InputError):
        read_frame_list(path, FRAMES)
    assert 0 < scan.call_count <= MAX_TITLE_ROWS


def test_random_text_gives_frames_or_input_error(tmp_path):
    fuzz_text_reader(tmp_path, lambda path: read_frame_list(path, ["road", "0", "7", *FRAMES]))
