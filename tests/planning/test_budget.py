"""Dividing a time budget."""

import numpy as np

from dalab.planning import budget


def test_resolution_and_views_fit_time_and_memory():
    generator = np.random.default_rng(0)
    for _ in range(200):
        cost = budget.EncoderCost(10 ** generator.uniform(-10, -7), 384, 3072)
        seconds = 10 ** generator.uniform(1, 4)
        pixel_count = 10 ** generator.uniform(4, 7)
        evaluation_frame_count = int(generator.integers(200))
        token_count, view_count = budget.choose_resolution(cost, seconds, pixel_count, evaluation_frame_count)
        assert view_count == 1 or view_count * cost.estimate_seconds(token_count) <= 0.51 * seconds
        assert view_count * token_count * 3072 <= 1.01 * budget.MAX_TOKEN_BYTES
        assert (
            budget.choose_resolution(cost, 2 * seconds, pixel_count, evaluation_frame_count)[0] >= token_count
        )
        labelled_sizes = generator.integers(1, 999, generator.integers(1, 4)).tolist()
        unlabelled_sizes = generator.integers(1, 999, generator.integers(0, 4)).tolist()
        view_counts = budget.allocate_views(view_count, labelled_sizes, unlabelled_sizes)
        assert min(view_counts) >= 1
        assert sum(view_counts) <= view_count + 2 * len(view_counts)


def test_frames_are_allocated_equally_up_to_each_size():
    assert budget.allocate_frames(100, [1000, 10, 60]) == [45, 10, 45]
    assert budget.allocate_frames(1, [5, 5]) == [1, 1]
    assert budget.allocate_frames(99, [5, 7]) == [5, 7]
