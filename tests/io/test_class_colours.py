import random

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dalab.io.classes import CITYSCAPES, ClassSet


@pytest.mark.parametrize(("generated_count", "min_distance"), [(2, 50), (20, 25), (100, 14), (235, 10)])
def test_generated_colours_are_far_from_all_others_and_from_black(generated_count, min_distance):
    generator = random.Random(generated_count)
    for cityscapes_count in (0, 5, 19):
        cityscapes_names = generator.sample(CITYSCAPES.names, cityscapes_count)
        names = [f"class{index}" for index in range(generated_count)] + cityscapes_names
        palette = ClassSet(names).palette
        assert palette == ClassSet(names).palette
        expected = [CITYSCAPES.palette[CITYSCAPES.names.index(name)] for name in cityscapes_names]
        assert palette[generated_count:] == expected

        lab = cv2.cvtColor(np.float32([[*palette, (0, 0, 0)]]) / 255, cv2.COLOR_RGB2Lab)[0]
        distances = cdist(lab[:generated_count], lab)
        np.fill_diagonal(distances, np.inf)
        assert distances.min() > min_distance
