import copy

import pytest
import torch
from torch.testing import assert_close

from tests.utils.learners import build_learner, build_loader_data


@pytest.mark.slow
@pytest.mark.parametrize("batch_statistics", [True, False])
def test_teacher_is_ema_with_ramped_decay(device, batch_statistics):
    options = {"learner.teacher": dict(decay=0.7, batch_statistics=batch_statistics)}
    learner, wrapper = build_learner(device=device, options=options)
    expected = copy.deepcopy(learner.student.state_dict())
    for decay in (1 / 2, 2 / 3, 0.7, 0.7):
        learner.train_step(build_loader_data(), wrapper)
        expected = {
            key: decay * expected[key] + (1 - decay) * student_value
            for key, student_value in learner.student.state_dict().items()
        }
    teacher = learner.teacher.segmentor
    for key, value in teacher.named_parameters():
        assert_close(value, expected[key])
    running_mean_is_ema = torch.allclose(
        teacher.backbone.bn1.running_mean, expected["backbone.bn1.running_mean"], atol=1e-6
    )
    assert running_mean_is_ema != batch_statistics
    assert teacher.backbone.bn1.training == batch_statistics
    assert not teacher.decode_head.dropout.training


@pytest.mark.slow
def test_ema_updates_only_at_interval():
    learner, wrapper = build_learner(options={"learner.teacher": dict(decay=0.9, ramp=False, every=3)})
    teacher_weight = learner.teacher.segmentor.decode_head.conv_seg.weight
    student_weight = learner.student.decode_head.conv_seg.weight
    expected = teacher_weight.clone()
    for step in range(1, 8):
        learner.train_step(build_loader_data(), wrapper)
        if step % 3 == 0:
            expected = 0.9 * expected + 0.1 * student_weight
        assert_close(teacher_weight, expected)
