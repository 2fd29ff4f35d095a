"""Boundary F-scores."""

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from dalab.evaluation.boundaries import compute_boundary_f_scores


@pytest.mark.parametrize("seed", range(4))
def test_boundary_scores_equal_dilated_masks(seed):
    rng = np.random.default_rng(seed)
    label, prediction = (
        rng.choice(values, (5, 6)).astype(np.uint8).repeat(9, 0).repeat(9, 1)
        for values in ([0, 1, 2, 255], 4)
    )
    prediction = np.roll(np.where(rng.random(label.shape) < 0.02, prediction, label), seed + 1, 1)
    disk = np.hypot(*np.mgrid[-3:4, -3:4]) <= 3

    def extract_boundary(mask):
        padded = np.pad(mask & (label != 255), (0, 1), mode="edge")
        return (padded[:-1, :-1] != np.stack([padded[1:, :-1], padded[:-1, 1:], padded[1:, 1:]])).any(0)

    scores = compute_boundary_f_scores(label, prediction, 5, 2.5 / np.hypot(45, 54))
    for index in range(3):
        expected, actual = extract_boundary(label == index), extract_boundary(prediction == index)
        precision, recall = (
            binary_dilation(expected, disk)[actual].mean(),
            binary_dilation(actual, disk)[expected].mean(),
        )
        assert scores[index] == pytest.approx(2 * precision * recall / (precision + recall))
    assert scores[3] == 0 and np.isnan(scores[4])
