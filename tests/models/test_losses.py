"""The boundary losses, compared with per-pixel formulas."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mmengine.logging import MessageHub
from mmseg.models import CrossEntropyLoss
from mmseg.registry import MODELS

from dalab import InputError
from dalab.models import BoundaryAwareLoss, BoundaryRelaxationLoss
from dalab.ops import pixel_losses
from tests.utils.learners import build_learner, build_loader_data


def sample_block_label(seed, block_size, shape=(2, 21, 26), class_count=5):
    batch_size, height, width = shape
    block_classes = np.random.default_rng(seed).choice([*range(class_count), 255], (batch_size, 30, 30))
    label = block_classes.repeat(block_size, 1).repeat(block_size, 2)
    return torch.tensor(label[:, :height, :width])


def compute_reference_relaxed_loss(logits, label, radius=1, strict_classes=()):
    allowed_class_mask = torch.ones(logits.shape, dtype=torch.bool)
    for index, y, x in (label != 255).nonzero().tolist():
        window_radius = 0 if label[index, y, x] in strict_classes else radius
        rows = slice(max(0, y - window_radius), y + window_radius + 1)
        columns = slice(max(0, x - window_radius), x + window_radius + 1)
        window = label[index, rows, columns].cpu()
        allowed_class_mask[index, :, y, x] = torch.isin(torch.arange(logits.shape[1]), window.flatten())
    allowed_probabilities = logits.double().softmax(1).where(allowed_class_mask.to(logits.device), 0)
    return -allowed_probabilities.sum(1).log().float()


def assert_loss_and_gradient_close(loss, expected, logits):
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=1e-5)
    actual_gradient = torch.autograd.grad(loss.sum(), logits)[0]
    expected_gradient = torch.autograd.grad(expected.sum(), logits)[0]
    torch.testing.assert_close(actual_gradient, expected_gradient, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("block_size", [1, 3, 13])  # from nearly all pixels on a boundary to few
@pytest.mark.parametrize("options", [{}, dict(radius=2), dict(strict_classes=[0, 3])])
def test_relaxation_matches_paper_formula(block_size, options, device, monkeypatch):
    monkeypatch.setattr(pixel_losses, "STRIP_ELEMENT_COUNT", 2000)
    label = sample_block_label(block_size, block_size).to(device)
    logits = (3 * torch.randn(2, 5, 21, 26, device=device)).requires_grad_()
    expected = compute_reference_relaxed_loss(logits, label, **options)
    actual = BoundaryRelaxationLoss(reduction="none", **options)(logits, label)
    assert_loss_and_gradient_close(actual, expected, logits)


@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(avg_non_ignore=True),
        dict(class_weight=[1, 2, 3, 4, 0.5], loss_weight=0.4),
        dict(reduction="sum"),
    ],
)
def test_relaxation_matches_cross_entropy_without_boundaries(options):
    label = torch.tensor([1, 4, 7])[:, None, None].repeat(1, 8, 9)
    label[0, 2:5] = 7
    logits = torch.randn(3, 5, 8, 9, requires_grad=True)
    weight = torch.rand(3, 8, 9)
    actual = BoundaryRelaxationLoss(**options)(logits, label, weight, ignore_index=7)
    expected = CrossEntropyLoss(**options)(logits, label, weight, ignore_index=7)
    assert_loss_and_gradient_close(actual, expected, logits)


@pytest.mark.parametrize("loss_class", [BoundaryRelaxationLoss, BoundaryAwareLoss])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("block_size", [1, 13])
def test_losses_are_finite_on_extreme_logits_and_zero_on_ignored_labels(
    loss_class, dtype, block_size, device
):
    logits = (torch.randn(2, 5, 21, 26, device=device).sign() * 6e4).to(dtype).requires_grad_()
    label = sample_block_label(1, block_size).to(device)
    loss = loss_class()(logits, label)
    assert 1e3 < loss < 1e7
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()
    assert loss_class(avg_non_ignore=True)(logits, torch.full_like(label, 255)) == 0


def test_relaxation_ends_at_until_step_of_mmengine_runner():
    logits = torch.randn(2, 5, 21, 26)
    label = sample_block_label(0, 2)
    loss = BoundaryRelaxationLoss(until_step=10)
    message_hub = MessageHub.get_instance("switch-off")
    message_hub.update_info("iter", 9)
    assert loss(logits, label) == pytest.approx(compute_reference_relaxed_loss(logits, label).mean().item())
    message_hub.update_info("iter", 10)
    assert loss(logits, label) == pytest.approx(CrossEntropyLoss()(logits, label, ignore_index=255).item())


@pytest.mark.parametrize("seed", range(3))
def test_boundary_aware_loss_matches_formula(seed, device):
    label = sample_block_label(seed, 11)
    label[1] = 2  # no boundary at all
    coordinates = torch.tensor(np.indices(label.shape[1:]).reshape(2, -1).T).double()
    label_differs = label.flatten(1)[:, :, None] != label.flatten(1)[:, None]
    pairwise_distances = torch.cdist(coordinates, coordinates)
    boundary_distance = pairwise_distances.where(label_differs, torch.inf).amin(2).view_as(label) + 1e-5
    band_index = torch.bucketize(boundary_distance, torch.tensor([2, 3, 5]), right=True)
    weight = torch.tensor([8, 4, 2, 1])[band_index].to(device)
    label = label.to(device)
    logits = torch.randn(2, 5, 21, 26, device=device, requires_grad=True)
    cross_entropy = F.cross_entropy(logits, label, ignore_index=255, reduction="none")
    true_class_probability = (-cross_entropy).exp()
    difficulty_weight = (0.5 * (1 - true_class_probability)).exp().detach()
    expected = (weight * difficulty_weight * cross_entropy).sum() / (label != 255).sum()
    assert_loss_and_gradient_close(BoundaryAwareLoss(distances=(2, 3, 5))(logits, label), expected, logits)


@pytest.mark.parametrize("loss_class", [BoundaryRelaxationLoss, BoundaryAwareLoss])
def test_fused_loss_matches_resizing_first(loss_class, device):
    label = sample_block_label(0, 9).to(device)
    loss = loss_class(loss_weight=2.0)
    logits = torch.randn(2, 5, 6, 7, device=device, requires_grad=True)
    weight = torch.rand(label.shape, device=device)
    expected = loss(F.interpolate(logits, label.shape[1:], mode="bilinear"), label, weight)
    actual = loss.compute_upsampled_loss(logits, label.byte(), weight, False, 0)
    assert_loss_and_gradient_close(actual, expected, logits)


@pytest.mark.slow
def test_relaxation_ends_at_until_step_of_learner(device):
    learner, wrapper = build_learner("source_only", device=device)
    data = dict(source=build_loader_data()["source"])
    head = learner.student.decode_head
    head.dropout = None
    cross_entropy = learner.compute_gradients(data, wrapper)["source.decode.loss_ce"].item()
    head.loss_decode = MODELS.build(dict(type="BoundaryRelaxationLoss", until_step=1))
    assert learner.compute_gradients(data, wrapper)["source.decode.loss_relaxed"] < 0.99 * cross_entropy
    learner.steps_done += 1
    final_loss = learner.compute_gradients(data, wrapper)["source.decode.loss_relaxed"].item()
    assert final_loss == pytest.approx(cross_entropy, rel=1e-3)


@pytest.mark.parametrize(
    "config",
    [
        dict(type="BoundaryRelaxationLoss", radius=0),
        dict(type="BoundaryRelaxationLoss", strict_classes=["pole"]),
        dict(type="BoundaryRelaxationLoss", use_sigmoid=True),
        dict(type="BoundaryAwareLoss", distances=(4, 8)),
    ],
)
def test_invalid_option_is_named_in_error(config):
    option_name = list(config)[1]
    with pytest.raises(InputError, match=option_name):
        MODELS.build(config)
