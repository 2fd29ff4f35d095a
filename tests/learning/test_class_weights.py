import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab.learning import BalancedWeights, Batch, Join, Overlap, SmallClassWeights
from tests.utils.learners import build_learner, build_loader_data, build_step
from tests.utils.learning_parts import build_confident_learner


def test_small_class_weights_match_segan_formula():
    learner, _ = build_learner()
    step = build_step(learner, build_loader_data())
    view = SmallClassWeights(pixels=20)
    absence_factors = np.ones(3)
    view.attach(step.student, list("abc"))
    for pixel_counts in ([150, 50, 0], [170, 30, 0], [100, 60, 30], [120, 10, 60]):
        label = torch.tensor(np.repeat([0, 1, 2, 255], [*pixel_counts, 200 - sum(pixel_counts)])).view(
            2, 10, 10
        )
        absence_factors = 0.9 * absence_factors + 0.1 * np.where(np.array(pixel_counts) == 0, 7, 1)
        class_weights = torch.tensor(absence_factors * np.where(np.array(pixel_counts) < 40, 7, 1)).float()
        logits = torch.randn(2, 3, 10, 10)
        weighted_batch = view(Batch(torch.zeros(2, 3, 10, 10), label.byte(), torch.ones(2, 10, 10)), step)
        pixel_losses = F.cross_entropy(logits, label, ignore_index=255, reduction="none")
        actual = (pixel_losses * weighted_batch.weight).sum() / sum(pixel_counts)
        assert_close(actual, F.cross_entropy(logits, label, class_weights, ignore_index=255))


def test_balanced_weights_and_overlap_match_formulas():
    learner, _ = build_confident_learner("dacs")
    data = build_loader_data()
    data["source"]["label"][:, :7] = 255
    step = build_step(learner, data)
    view = BalancedWeights(power=0.5)
    batch = step.batches["source"]
    view.attach(step.student, learner.classes.names)
    weight = view(batch, step).weight
    label = batch.label
    valid_mask = label != 255
    present_classes = label.unique()[:-1].tolist()
    normalised_weights = []
    for class_index in present_classes:
        class_mask = label == class_index
        frequency = class_mask.sum() / valid_mask.sum()
        normalised_weights.append(weight[class_mask].mean() * (frequency + 1e-3) ** 0.5)
    assert max(normalised_weights) / min(normalised_weights) < 1.001
    assert weight.sum() == pytest.approx(valid_mask.sum().item(), rel=1e-4)

    features = step.student.extract_features(batch.image)
    probabilities = F.interpolate(step.student.logits(features), (32, 32), mode="bilinear").softmax(1)
    probabilities = F.interpolate(probabilities, (64, 64))
    dice_scores = []
    for class_index in present_classes:
        class_mask = label == class_index
        class_probabilities = probabilities[:, class_index]
        intersection = class_probabilities[class_mask].sum()
        dice_scores.append(2 * intersection / (class_probabilities[valid_mask].sum() + class_mask.sum() + 1))
    assert_close(Overlap()(features, batch, step), 1 - sum(dice_scores) / len(dice_scores))


def test_class_weights_and_overlap_can_exclude_pseudo_labels():
    learner, _ = build_confident_learner("dacs")
    step = build_step(learner, build_loader_data())
    joined_batch = Join("target", class_mix=True)(step.batches["source"], step)
    view = BalancedWeights(on_pseudo_labels=False)
    view.attach(step.student, learner.classes.names)
    pseudo_mask = joined_batch.weight < 1
    assert torch.equal(joined_batch.pseudo_label_mask, pseudo_mask)
    assert pseudo_mask[2:].any()
    assert not pseudo_mask[2:].all()
    weight = view(joined_batch, step).weight
    assert torch.equal(weight[pseudo_mask], joined_batch.weight[pseudo_mask])
    assert weight[~pseudo_mask].std() > 0.1
    features = step.student.extract_features(joined_batch.image)
    ground_truth = Batch(joined_batch.image, joined_batch.label.where(~pseudo_mask, 255), joined_batch.weight)
    assert_close(
        Overlap(on_pseudo_labels=False)(features, joined_batch, step), Overlap()(features, ground_truth, step)
    )
