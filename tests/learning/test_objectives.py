import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tests.utils.learners import (
    build_learner,
    build_loader_data,
    build_step,
    disable_dropout,
    standardise_images,
)


def test_soft_consistency_is_ramped_mean_squared_error(device):
    options = {"learner.objectives.consistency.views": None, "learner.objectives.consistency.ramp_steps": 10}
    learner, _ = build_learner("mean_teacher", device=device, options=options)
    disable_dropout(learner)
    learner.student.decode_head.conv_seg.weight.data.normal_()
    learner.steps_done += 5
    data = build_loader_data()
    target = standardise_images(data["target"]["image"], device)
    expected = F.mse_loss(learner.student(target).softmax(1), learner.teacher.segmentor(target).softmax(1))
    actual = learner.objectives["consistency"](build_step(learner, data, device))["loss_mse"]
    assert_close(actual, 10 * torch.tensor(-5 * 0.25).exp().item() * expected, rtol=1e-3, atol=0)


def test_two_views_use_complementary_channels(monkeypatch):
    learner, _ = build_learner("unimatch_v2")
    step = build_step(learner, build_loader_data(range(4)))
    received_features = []
    objective = learner.objectives["strong"]
    batch = objective.prepare_batch(step)
    assert len(batch) == 8
    assert not torch.equal(batch.image[:4], batch.image[4:])
    monkeypatch.setattr(step.student, "logits", lambda features: None)
    monkeypatch.setattr(
        step.student,
        "compute_cross_entropy",
        lambda features, label, weight: received_features.extend(features),
    )
    objective.losses([torch.ones(8, 3, 1, 1), torch.ones(8, 400, 1, 1)], batch, step)
    first_view_scales, second_view_scales = received_features[1].flatten(1).chunk(2)
    assert (received_features[0] == 1).all()
    assert (first_view_scales + second_view_scales == 2).all()
    assert (first_view_scales == 1).all(1).sum() == 2
    assert (first_view_scales == 0).sum() == pytest.approx(400, abs=60)
