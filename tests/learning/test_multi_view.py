import math

import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab.learning import Batch, MultiViewLabeler
from tests.utils.learners import build_learner, build_loader_data, build_step


class StubTeacher:
    """A teacher adapter whose features are the image and whose logits come from a function."""

    align_corners = False

    def __init__(self, logits):
        self.logits = logits

    def extract_features(self, image, depth):
        return image


def test_labeler_fuses_views_and_thresholds_each_class(monkeypatch):
    learner, _ = build_learner()
    step = build_step(learner, build_loader_data())
    labeler = MultiViewLabeler(count=2, rarity=0.3)
    labeler.attach(step.student, list("abc"))
    # The second view is the upper left quarter, flipped horizontally.
    scales = torch.tensor([[1, 1], [-0.5, 0.5]])
    offsets = torch.tensor([[0, 0], [-0.5, -0.5]])
    monkeypatch.setattr(labeler, "sample_transforms", lambda batch: (scales, offsets))
    logits = 2 * torch.randn(2, 3, 16, 16)
    batch = Batch(torch.rand(1, 3, 16, 16), torch.full((1, 16, 16), 255), torch.ones(1, 16, 16))
    labelled_batch = labeler(StubTeacher(lambda image: logits), batch, step)

    def extract_quarter(maps):
        return F.interpolate(maps, scale_factor=2, mode="bilinear")[..., :16, :16].flip(3)

    probabilities = logits.softmax(1)
    fused_probabilities = probabilities[:1].clone()
    prior = probabilities.mean((0, 2, 3))
    fused_probabilities[..., :8, :8] = (
        fused_probabilities[..., :8, :8] + F.avg_pool2d(probabilities[1:].flip(3), 2)
    ) / 2
    assert_close(labelled_batch.image, torch.cat([batch.image, extract_quarter(batch.image)]))
    for view_index, view_probabilities in enumerate(
        [fused_probabilities[0], extract_quarter(fused_probabilities)[0]]
    ):
        confidence, label = view_probabilities.max(0)
        for class_index in range(3):
            max_confidence = confidence[label == class_index].max()
            threshold = max(0.2, 0.75 * (1 - math.exp(-prior[class_index] / 0.3)) * max_confidence)
            confident_mask = (label == class_index) & (confidence > threshold)
            assert torch.equal(labelled_batch.label[view_index] == class_index, confident_mask)
            assert_close(
                labelled_batch.weight[view_index][confident_mask],
                confidence[confident_mask] * (1 - prior[class_index]) ** 3,
            )
    assert (labelled_batch.label == 255).any()
    assert not labelled_batch.weight[labelled_batch.label == 255].any()
    step.index += 1
    labeler(StubTeacher(lambda image: logits * 0), batch, step)
    assert_close(labeler.prior, 0.99 * prior + 0.01 / 3)


def test_pseudo_labels_align_with_random_views_and_exclude_padding():
    learner, _ = build_learner()
    step = build_step(learner, build_loader_data())
    labeler = MultiViewLabeler()
    labeler.attach(step.student, list("rgb"))
    image = F.interpolate(torch.rand(3, 3, 3, 4), (48, 80), mode="bilinear")
    weight = torch.ones(3, 48, 80)
    image[..., 60:] = 0
    weight[..., 60:] = 0
    labelled_batch = labeler(
        StubTeacher(lambda features: 20 * features), Batch(image, weight.byte(), weight), step
    )
    confident_mask = labelled_batch.label != 255
    assert len(labelled_batch) == 12
    assert confident_mask.float().mean() > 0.4
    assert labelled_batch.image.sum(1)[confident_mask].min() > 0
    assert (labelled_batch.image.argmax(1) == labelled_batch.label)[confident_mask].float().mean() > 0.995
