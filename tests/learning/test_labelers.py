import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tests.utils.learners import build_learner, build_loader_data, build_step
from tests.utils.learning_parts import ATTENTION_NECK, build_confident_learner, standardise_streams


def test_padding_is_never_pseudo_labelled():
    learner, _ = build_learner()
    data = build_loader_data()
    data["target"]["weight"][:, :, 40:] = 0
    batch = build_step(learner, data).get_labelled_batch("target")
    assert (batch.label[:, :, 40:] == 255).all()
    assert (batch.label[:, :, :40] < 19).all()


@pytest.mark.slow
def test_attention_labeler_averages_loss_over_attention_mask():
    without_noise = {"learner.labeler.views": None, "learner.objectives.consistency.views": None}
    learner, wrapper = build_confident_learner("seanet", options=ATTENTION_NECK | without_noise)
    data = build_loader_data(size=(256, 256))
    teacher = learner.teacher.segmentor
    target = standardise_streams(data)[1]
    *stages, last_stage = teacher.backbone(target)
    pooled = F.interpolate(F.avg_pool2d(last_stage, 3, 2), last_stage.shape[2:], mode="bilinear")
    attention = F.conv2d(pooled, teacher.neck.score.weight).sigmoid()
    teacher_probabilities = teacher.decode_head([*stages, (1 + attention) * last_stage]).softmax(1)
    learner.labeler.threshold = attention.mean().item()
    resized_attention = F.interpolate(attention, teacher_probabilities.shape[2:])
    attention_mask = resized_attention.expand_as(teacher_probabilities) > attention.mean()
    expected = 0.3 * F.mse_loss(
        learner.student(target).softmax(1)[attention_mask], teacher_probabilities[attention_mask]
    )
    assert_close(
        learner.compute_gradients(data, wrapper)["consistency.loss_mse"], expected, rtol=1e-3, atol=0
    )
    learner.labeler.threshold = 1.0
    assert learner.compute_gradients(data, wrapper)["consistency.loss_mse"] == 0


def test_labeler_views_change_only_teacher_input():
    learner, _ = build_confident_learner("seanet", options=ATTENTION_NECK)
    first_batch = build_step(learner, build_loader_data()).get_labelled_batch("target")
    second_batch = build_step(learner, build_loader_data()).get_labelled_batch("target")
    assert torch.equal(first_batch.image, second_batch.image)
    assert not torch.equal(first_batch.logits, second_batch.logits)


def test_mirror_labeler_averages_flipped_probabilities():
    learner, _ = build_confident_learner("vfm_uda")
    data = build_loader_data()
    teacher = learner.teacher.segmentor
    target = standardise_streams(data)[1]
    expected = (teacher(target).softmax(1) + teacher(target.flip(3)).softmax(1).flip(3)) / 2
    batch = build_step(learner, data).get_labelled_batch("target")
    assert_close(batch.logits.softmax(1), expected, atol=1e-4, rtol=0)
