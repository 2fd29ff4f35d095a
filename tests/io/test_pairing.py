import cProfile
import pstats
import random

import pytest

from dalab import InputError
from dalab.io.frame_names import parse_video_frame_name
from dalab.io.pairing import pair_frames


def pair_names(frame_names, label_names, is_export=False):
    return pair_frames({name: f"/data/{name}" for name in frame_names}, label_names, "labels", is_export)


@pytest.mark.parametrize(
    ("frame_pattern", "label_pattern", "rule"),
    [
        ("day/IMG_{}", "day/img_{}", "equal names"),
        ("{}", "upload/day/{}", "equal names"),
        ("train/images/{}", "train/labels/{}", "parallel directories"),
        ("img_dir/train/{}", "ann_dir/train/{}", "parallel directories"),
        ("mask_{}_jpg.rf.0a1b", "mask_{}_jpg.rf.0a1b_mask", "label names add 'mask'"),
        ("{}", "gt_{}", "label names add 'gt'"),
        ("img{}", "mask{}", "'mask' where image names have 'img'"),
        ("{}_sat", "{}_mask", "'mask' where image names have 'sat'"),
        (
            "camera/2018_camera_front_{}",
            "label/2018_label_front_{}",
            "'label' where image names have 'camera'",
        ),
        ("street{}", "street{}_gtFine_color", "label names add 'gt_fine_color'"),
        ("{}_training", "{}_manual1", "'manual_1' where image names have 'training'"),
        ("case{}_0000", "case{}", "image names add '0'"),
        ("sample{}/image", "sample{}/mask", "'mask' where image names have 'image'"),
        ("train/{}", "trainannot/{}", "parallel directories"),
        ("{}_rgb", "{}", "image names add 'rgb'"),
        ("a{}", "a{}.jpg", "label names add 'jpg'"),
        ("drive/00000{}", "frame_{}", "label names add 'frame'"),
    ],
)
def test_names_pair_by_a_rule_that_is_reported(frame_pattern, label_pattern, rule):
    expected = {frame_pattern.format(index): label_pattern.format(index) for index in (1, 2, 7)}
    pairing = pair_names(expected, list(expected.values()))
    assert pairing.label_names == expected
    assert rule in pairing.rule


@pytest.mark.parametrize("seed", range(20))
def test_random_names_with_a_constant_word_pair_exactly(seed):
    generator = random.Random(seed)
    words = ["north", "south", "bridge", "night", "rain", "7", "12", "a"]
    names = {"_".join(generator.choices(words, k=generator.randint(2, 4))) for _ in range(30)}
    pattern = generator.choice(["{}_mask", "{}-seg", "label_{}", "{}_L", "{}.classes"])
    expected = {name: pattern.format(name) for name in sorted(names)}
    label_names = generator.sample(list(expected.values()), len(expected))
    assert pair_names(expected, label_names).label_names == expected


@pytest.mark.parametrize(
    ("frame_names", "label_names"),
    [(["a/0", "a/1"], ["b/0", "b/1"]), (["street_left"], ["street_right"]), (["1", "2"], ["1_3", "2_4"])],
)
def test_unrelated_names_do_not_pair(frame_names, label_names):
    assert pair_names(frame_names, label_names).label_names == {}


def test_class_masks_win_against_by_products_and_equal_candidates_are_refused():
    label_names = [f"{index}_{word}" for index in "12" for word in ("color", "instance", "mask")]
    assert pair_names("12", label_names).label_names == {"1": "1_mask", "2": "2_mask"}
    with pytest.raises(InputError, match=r"pair in two ways.*'lane'.*'road'"):
        pair_names("12", [f"{index}_{word}" for index in "12" for word in ("lane", "road")])


def test_one_label_is_never_given_to_two_frames():
    with pytest.raises(InputError, match="could be the label of /data/day/1 or of /data/night/1"):
        pair_names(["day/1", "night/1"], ["1"])


@pytest.mark.parametrize(
    ("label_name", "expected"),
    [("c/000007", 7), ("c/frame_7", 7), ("c_7", 7), ("frame_000007", 7), ("c/7_mask", 7), ("c/4_v2", None)],
)
def test_video_frame_index_is_parsed_from_the_label_name(label_name, expected):
    frame = parse_video_frame_name(label_name, {"c": "C"}, is_only_clip=True)
    assert frame == (None if expected is None else ("C", expected))


@pytest.mark.parametrize("label_pattern", ["upload/clip{}/{}", "clip{}/{}_mask"])
def test_call_count_grows_linearly_when_clips_share_frame_names(label_pattern):
    def count_calls(clip_count):
        keys = [(clip, index) for clip in range(clip_count) for index in range(10)]
        frame_names = [f"clip{clip}/{index}" for clip, index in keys]
        label_names = [label_pattern.format(*key) for key in keys]
        with cProfile.Profile() as profile:
            pairing = pair_names(frame_names, label_names, is_export=True)
        assert len(pairing.label_names) == len(keys)
        return pstats.Stats(profile).total_calls

    assert count_calls(100) <= 10.5 * count_calls(10)
