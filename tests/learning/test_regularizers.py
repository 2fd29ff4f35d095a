import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch.testing import assert_close

from dalab.ops.probabilities import compute_edge_strength
from tests.utils.learners import build_learner, build_loader_data
from tests.utils.learning_parts import (
    EDGE_HEAD,
    build_confident_learner,
    compute_entropy,
    standardise_streams,
    upsample_to_crop,
)


@pytest.mark.slow
def test_feature_distance_is_zero_without_selected_classes(device):
    learner, wrapper = build_learner("daformer", device=device)
    data = build_loader_data()
    data["source"]["label"].zero_()
    assert learner.train_step(data, wrapper)["source.loss_feature_distance"] == 0
    assert all(parameter.isfinite().all() for parameter in learner.parameters())


@pytest.mark.slow
def test_entropy_loss_matches_fda_formula(device):
    learner, wrapper = build_confident_learner("fda", device=device)
    data = build_loader_data()
    data["target"]["weight"][:, 32:] = 0
    target = standardise_streams(data, device)[1]
    valid_entropy = compute_entropy(learner.student(target))[:, :8]
    expected = 0.005 * ((valid_entropy**2 + 1e-8) ** 2).mean()
    assert_close(learner.compute_gradients(data, wrapper)["target.loss_entropy"], expected, rtol=1e-3, atol=0)


def test_edge_strength_is_gradient_of_smoothed_classes():
    label = torch.randint(3, (1, 4, 5)).repeat_interleave(4, 1).repeat_interleave(4, 2)
    one_hot_label = F.one_hot(label).permute(0, 3, 1, 2).float()
    padded = np.pad(one_hot_label[0].numpy(), [(0, 0), (2, 2), (2, 2)], "edge")
    kernel = np.outer([1, 2, 1], [1, 2, 1])[None] / 16
    smoothed = ndimage.convolve(padded, kernel)
    magnitude = 2 * np.sqrt(np.square(np.gradient(smoothed, axis=(1, 2))).sum((0, 1)))[2:-2, 2:-2]
    expected = magnitude / np.sqrt(2 * 0.75**2)
    assert np.abs(compute_edge_strength(one_hot_label)[0, 0].numpy() - expected).max() < 2e-4
    step_edge = F.one_hot((torch.arange(8) > 3).long().expand(1, 8, 8)).permute(0, 3, 1, 2).float()
    assert compute_edge_strength(step_edge)[0, 0, 4].tolist() == pytest.approx(
        [0, 0, 1 / 3, 1, 1, 1 / 3, 0, 0], abs=1e-3
    )


@pytest.mark.slow
def test_semantic_edge_losses_match_formulas(monkeypatch):
    learner, wrapper = build_confident_learner("semantic_edge", "adapt", EDGE_HEAD)
    monkeypatch.setattr(
        F,
        "gumbel_softmax",
        lambda logits, hard, dim: F.one_hot(logits.argmax(1), 19).movedim(3, 1) + 0 * logits,
    )
    student = learner.student
    data = build_loader_data()
    logs = learner.compute_gradients(data, wrapper)
    source_features, target_features = (student.backbone(image) for image in standardise_streams(data))
    label = data["source"]["label"].numpy()
    boundary_mask = torch.tensor(
        ndimage.maximum_filter(label, (1, 3, 3)) != ndimage.minimum_filter(label, (1, 3, 3))
    )
    edge_probability = upsample_to_crop(student.auxiliary_head(source_features).edges)[:, 0].sigmoid()
    boundary_ratio = boundary_mask.float().mean()
    positive_term = (1 - boundary_ratio) * edge_probability[boundary_mask].log().sum()
    negative_term = boundary_ratio * (1 - edge_probability[~boundary_mask]).log().sum()
    balanced_loss = -(positive_term + negative_term) / boundary_mask.numel()
    assert_close(logs["source.aux.loss_edges"], 20 * balanced_loss, rtol=1e-4, atol=0)

    logits = student.decode_head(target_features)
    edges = student.auxiliary_head(target_features).edges.sigmoid()
    boundaries = compute_edge_strength(F.gumbel_softmax(logits, True, 1))
    assert_close(
        logs["target.loss_outlines"],
        0.1 * (boundaries - edges).abs()[(boundaries > 0.5) | (edges > 0.5)].mean(),
    )
    probabilities = upsample_to_crop(logits).softmax(1)
    discriminator = learner.objectives["target"].regularizers["semantic"].discriminator
    scores = discriminator(-probabilities * probabilities.log() / math.log(19))
    image_losses = F.softplus(scores).mean((1, 2, 3))
    entropy_weights = (10 * compute_entropy(logits).mean((1, 2))) ** 2
    expected = 0.001 * (image_losses * entropy_weights).mean()
    assert_close(logs["target.loss_semantic"], expected, rtol=1e-3, atol=0)
