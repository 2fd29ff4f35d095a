"""Histograms and confusion matrices."""

import math

import numpy as np
import pytest
import torch

from dalab.ops.confusion import compute_confusion_matrix, count_values


def test_confusion_matrix_matches_pixel_loop(device):
    class_ids = torch.tensor([0, 1, 2, 255])
    label, prediction = class_ids[torch.randint(4, (2, 9, 11))]
    expected = np.zeros((3, 4), int)
    for class_index, predicted in zip(label.flatten().tolist(), prediction.flatten().tolist(), strict=True):
        if class_index != 255:
            expected[class_index, min(predicted, 3)] += 1
    actual = compute_confusion_matrix(label.to(device), prediction.byte().to(device), 3)
    assert actual.tolist() == expected.tolist()


def test_confusion_matrix_does_not_saturate_and_rejects_invalid_ids(device):
    zeros = torch.zeros(math.isqrt(2**24) + 1, 4099, dtype=torch.uint8, device=device)
    assert compute_confusion_matrix(zeros, zeros, 2)[0, 0] == zeros.numel()
    for invalid_id in (2, 300, -1):
        with pytest.raises(ValueError, match="Class ids"):
            compute_confusion_matrix(
                torch.tensor([invalid_id], device=device), torch.tensor([0], device=device), 2
            )


def test_histogram_is_exact_beyond_float32_range():
    ones = np.ones((4097, 4097), np.uint8)
    assert count_values([ones, ones], 2).tolist() == [[0, 0], [0, 4097**2]]
