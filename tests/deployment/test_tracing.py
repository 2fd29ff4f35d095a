"""The exportable replacements of operations whose shapes are dynamic."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab.deployment import tracing
from dalab.ops.upsampled import divide_and_round


@pytest.mark.parametrize(
    "resize", [F.adaptive_avg_pool2d, partial(F.interpolate, mode="bicubic", antialias=True)]
)
def test_matmul_resizing_matches_torch(resize):
    for height, width, *output_size in np.random.default_rng(0).integers(2, 14, (30, 4)).tolist():
        features = torch.randn(1, 2, height, width)
        with tracing._MatmulResizeMode():
            actual = resize(features, tuple(output_size))
        assert_close(actual, resize(features, tuple(output_size)))


def test_integer_rounding_matches_python_round():
    for dividend in range(70):
        for divisor in range(1, 20):
            assert divide_and_round(dividend, divisor) == max(1, round(dividend / divisor))
