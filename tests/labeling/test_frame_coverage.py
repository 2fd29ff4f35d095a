"""Choosing the frames that cover the most visual words."""

import numpy as np

from dalab.labeling.frame_selection import choose_frames


def test_selection_prefers_uncovered_words():
    word_counts = np.array([[9, 1, 0, 0], [9, 1, 0, 0], [9, 0, 1, 0], [6, 0, 0, 4], [10, 0, 0, 0]])
    assert sorted(choose_frames(word_counts, 3)) == [0, 2, 3]
    assert choose_frames(word_counts, 1, labelled_counts=np.array([99, 99, 0, 99])) == [2]
