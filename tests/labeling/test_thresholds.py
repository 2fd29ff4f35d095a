"""Class-balanced confidence thresholds."""

import numpy as np
import pytest

from dalab.labeling.thresholds import choose_thresholds


@pytest.mark.parametrize("seed", range(5))
def test_threshold_is_the_highest_that_keeps_the_fraction_of_each_class(seed):
    generator = np.random.default_rng(seed)
    confidences = (255 * generator.beta(generator.uniform(1, 30, (6, 1)), 2, (6, 500))).astype(int)
    counts = np.stack([np.bincount(confidence, minlength=256) for confidence in confidences])
    for confidence, level in zip(confidences, choose_thresholds(counts, 0.9, 0.5), strict=True):
        assert (confidence >= level).mean() >= 0.5
        assert level == 230 or (confidence > level).mean() < 0.5
