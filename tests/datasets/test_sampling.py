"""Frame samplers."""

import numpy as np
import pytest

from dalab import InputError
from dalab.datasets import RareClassSampling, Stream
from tests.utils.streams import build_dataset, sample_crops


def test_rare_class_sampling_follows_its_formula(tmp_path):
    labels = np.zeros((10, 20, 60), int)
    labels[:5, :, 30:] = 2
    labels[9, :, :6] = 17
    labels[0, 0, 0] = 5  # too small to be drawn
    dataset = build_dataset(tmp_path, labels)
    frequency = np.bincount(labels.ravel())[[0, 2, 17]] / labels.size
    weights = np.exp((1 - frequency) / 0.5)
    probabilities = RareClassSampling(dataset, temperature=0.5, min_pixels=50).probabilities
    assert probabilities[[0, 2, 17]] == pytest.approx(weights / weights.sum())
    sampler = dict(type="RareClassSampling", min_pixels=50, min_crop_pixels=30)
    has_rare_class = (sample_crops(Stream(dataset, (20, 30), sampler=sampler), 50)["label"] == 17).sum(
        (1, 2)
    ) > 30
    assert has_rare_class.float().mean() > 0.7  # shuffled sampling gives 0.02


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (dict(type="RareClassSampler"), "sampler: .*Did you mean 'RareClassSampling'"),
        (dict(type="RareClassSampling", temprature=1), "sampler: .*Did you mean 'temperature'"),
        (dict(type="ClassUniformSampling", share=2), "sampler: `share` must be from 0 to 1, but got 2"),
    ],
)
def test_invalid_sampler_config_is_explained(tmp_path, sampler, message):
    with pytest.raises(InputError, match=message):
        Stream(build_dataset(tmp_path, np.zeros((1, 8, 8))), (4, 4), sampler=sampler)
