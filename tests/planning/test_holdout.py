"""Splitting labelled frames at a clip boundary."""

import random

import pytest

from dalab.planning.holdout import find_split_index


def name_frames(*clip_sizes):
    return [f"clip{clip}_{index:04d}" for clip, size in enumerate(clip_sizes) for index in range(size)]


@pytest.mark.parametrize(
    ("clip_sizes", "expected_index"),
    [
        ((50, 35, 15), 85),
        ((40, 25, 30, 5), 65),  # the last clip alone is too small
        ((100,), 80),
        ((10, 90), 80),  # the last clip is too large
        ((1, 1), 1),
    ],
)
def test_split_is_at_the_nearest_clip_of_a_similar_size(clip_sizes, expected_index):
    assert find_split_index(name_frames(*clip_sizes), 0.2) == expected_index


def test_both_sides_have_frames_and_the_count_is_within_a_factor_of_two():
    generator = random.Random(0)
    for _ in range(200):
        names = name_frames(*(generator.randint(1, 20) for _ in range(generator.randint(2, 6))))
        ratio = generator.uniform(0.01, 0.5)
        index = find_split_index(names, ratio)
        assert 0 < index < len(names)
        assert 0.5 <= (len(names) - index) / max(1, round(ratio * len(names))) <= 2
