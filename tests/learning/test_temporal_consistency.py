"""The temporal consistency objective."""

import pytest
import torch

from tests.utils.clips import render_drive
from tests.utils.learners import build_learner

pytestmark = pytest.mark.slow


def test_temporal_consistency_follows_its_formula(device):
    learner, wrapper = build_learner(
        "temporal_consistency",
        device=device,
        options={"learner.objectives.source": None, "learner.objectives.temporal.ramp_steps": 0},
    )
    full_frame = torch.tensor(render_drive()[0][0])[None]
    image = full_frame[:, :64, 8:72]
    neighbour = full_frame[:, :64, :64]  # a shift of 8 pixels: 2 cells of the head
    flow = torch.tensor([8.0, 0, 1]).repeat(1, 64, 64, 1)
    flow[:, :, 56:, 2] = 0
    fields = dict(
        image=image, neighbour=neighbour, flow=flow.half(), weight=torch.ones(1, 64, 64, dtype=torch.uint8)
    )
    loss = learner.compute_gradients(dict(target=fields), wrapper)["temporal.loss_temporal"]
    probabilities, neighbour_probabilities = learner.last_step.visualizations["target"][1].softmax(1)
    assert probabilities.shape[1:] == (16, 16)
    assert learner.student.backbone.conv1.weight.grad.any()
    assert learner.student.backbone.bn1.training
    assert not learner.student.backbone.bn1.running_mean.any()
    differences = probabilities[..., :14] - neighbour_probabilities[..., 2:]
    assert loss.item() == pytest.approx(differences.square().sum().item() / 256, rel=1e-3)
