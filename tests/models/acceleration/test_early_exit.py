"""Running a backbone only up to one of its stages."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from dalab.models import build_segmentor
from dalab.models.acceleration.early_exit import EarlyExit
from tests.utils.configs import build_small_student


def call_and_count_flops(function, *arguments):
    with FlopCounterMode(display=False) as counter:
        result = function(*arguments)
    return result, counter.get_total_flops()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny", "segformer_b0", "bisenetv2", "enet", "gscnn_r50"])
@torch.no_grad()
def test_early_exit_recomputes_only_the_earlier_stages(name):
    backbone = build_segmentor(build_small_student(name), 2).eval().backbone
    early_exit = EarlyExit(backbone)
    previous_image, current_image = torch.randn(2, 1, 3, 64, 64)
    cached_stages, full_flop_count = call_and_count_flops(early_exit.run_full_pass, previous_image)
    current_stages = backbone(current_image)
    flop_counts = []
    for exit_point in early_exit.get_exit_points():
        stages, flop_count = call_and_count_flops(
            early_exit.refresh_stages, cached_stages, current_image, exit_point
        )
        flop_counts.append(flop_count)
        for index, stage_exit_point in enumerate(early_exit.stage_call_indices):
            expected_stages = current_stages if stage_exit_point <= exit_point else cached_stages
            assert_close(stages[index], expected_stages[index])
    assert flop_counts == sorted(flop_counts)
    assert flop_counts[0] < flop_counts[-1] == full_flop_count
