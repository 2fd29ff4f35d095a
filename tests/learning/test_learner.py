import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab.engine.acceleration import accelerate_learner
from dalab.engine.loop import seed_step
from dalab.learning import ClassMix
from dalab.models.acceleration.config import AccelerationConfig
from tests.utils.learners import build_learner, build_loader_data, disable_dropout, standardise_images

WITHOUT_COLOUR_VIEWS = {
    "learner.objectives.mix.views.jitter": None,
    "learner.objectives.mix.views.blur": None,
}


@pytest.mark.slow
def test_step_gradient_matches_daformer_equations(device, monkeypatch):
    thing_classes = ["car", "building"]
    distance_key = "learner.objectives.source.regularizers.feature_distance"
    options = {
        **WITHOUT_COLOUR_VIEWS,
        "learner.labeler.weighting.threshold": 0.3,
        f"{distance_key}.classes": thing_classes,
        f"{distance_key}.min_share": 0.25,
    }
    learner, wrapper = build_learner("daformer", device=device, options=options)
    pretrained_backbone = copy.deepcopy(learner.student.backbone)
    pretrained_backbone.eval()
    disable_dropout(learner)
    for model in (learner.student, learner.teacher.segmentor):
        model.decode_head.conv_seg.weight.data.normal_(std=0.3)
    student = copy.deepcopy(learner.student)
    teacher = copy.deepcopy(learner.teacher.segmentor).train()
    teacher.decode_head.dropout = None
    monkeypatch.setattr(ClassMix, "compute_mask", lambda self, donor, batch: donor.label < 3)
    data = build_loader_data()
    data["source"]["label"][:, :5] = 255
    data["target"]["weight"][:, -9:] = 0
    accelerate_learner(learner, AccelerationConfig(cuda_graph=False))
    learner.compute_gradients(data, wrapper)

    def predict_full_size(model, images):
        return F.interpolate(model(images), (64, 64), mode="bilinear")

    source = standardise_images(data["source"]["image"], device)
    target = standardise_images(data["target"]["image"], device)
    label = data["source"]["label"].long().to(device)
    source_logits = predict_full_size(student, source)
    loss = F.cross_entropy(source_logits, label, ignore_index=255, reduction="none").mean()
    class_fractions = [F.avg_pool2d((label == class_index).float(), 32) for class_index in (2, 13)]
    cell_mask = (torch.stack(class_fractions) >= 0.25).any(0)
    assert cell_mask.any()
    assert not cell_mask.all()
    feature_distance = (student.backbone(source)[-1] - pretrained_backbone(source)[-1].detach()).norm(dim=1)
    loss += 0.005 * feature_distance[cell_mask].mean()
    confidence, pseudo_label = predict_full_size(teacher, target).detach().softmax(1).max(1)
    confident_ratio = (confidence[:, :-9] >= 0.3).float().mean().item()
    weight = torch.full_like(confidence, confident_ratio)
    assert 0.05 < weight.max() < 0.95
    weight[:, -9:] = 0
    donor = source.flip(0)
    donor_label = label.flip(0)
    paste_mask = donor_label < 3
    mixed_logits = predict_full_size(student, torch.where(paste_mask[:, None], donor, target))
    mixed_label = torch.where(paste_mask, donor_label, pseudo_label)
    mixed_weight = torch.where(paste_mask, 1, weight)
    loss += (F.cross_entropy(mixed_logits, mixed_label, reduction="none") * mixed_weight).mean()
    loss.backward()
    actual = torch.cat([parameter.grad.flatten() for parameter in learner.student.parameters()])
    expected = torch.cat([parameter.grad.flatten() for parameter in student.parameters()])
    assert (actual - expected).norm() < 5e-3 * expected.norm()


@pytest.mark.slow
def test_gradient_accumulation_counts_steps_not_backward_passes():
    learner, wrapper = build_learner("mic", accumulative_counts=2)
    weight = learner.student.decode_head.conv_seg.weight
    initial_weight = weight.detach().clone()
    gradients = []
    for step in range(2):
        reference, reference_wrapper = build_learner("mic")
        reference.load_state_dict(learner.state_dict())
        seed_step(0, 0, step)
        reference.compute_gradients(build_loader_data((step, 7)), reference_wrapper)
        gradients.append(reference.student.decode_head.conv_seg.weight.grad)
        assert torch.equal(weight, initial_weight)
        seed_step(0, 0, step)
        learner.train_step(build_loader_data((step, 7)), wrapper)
    assert_close(weight, initial_weight - 0.05 * sum(gradients) / 2)


@pytest.mark.slow
def test_log_names_do_not_depend_on_confident_pixels():
    """Processes that logged different keys would deadlock in the all-reduce."""
    logs = []
    for threshold in (0.0, 1.0):
        learner, wrapper = build_learner(
            "unimatch_v2", options={"learner.labeler.weighting.threshold": threshold}
        )
        logs.append(learner.train_step(build_loader_data(), wrapper))
    assert list(logs[0]) == list(logs[1])
    assert logs[1]["strong.loss_ce"] == 0 < logs[0]["strong.loss_ce"]


@pytest.mark.slow
def test_frozen_batch_norm_keeps_statistics_and_unsupervised_pass_updates_them():
    learner, wrapper = build_learner("sac", stage="adapt")
    batch_norm = learner.student.backbone.bn1
    learner.train_step(build_loader_data(), wrapper)
    assert not batch_norm.running_mean.any()
    assert batch_norm.bias.any()
    assert learner.student.decode_head.dropout.training
    learner, wrapper = build_learner("sac", stage="source")
    assert list(learner.train_step(build_loader_data(), wrapper)) == ["source.decode.loss_ce"]
    assert learner.student.backbone.bn1.num_batches_tracked == 2


@pytest.mark.slow
def test_batch_norm_freezes_at_freeze_from_and_stays_frozen_after_evaluation():
    learner, wrapper = build_learner("best", options={"learner.freeze_from": 2})
    for step in range(4):
        learner.train_step(build_loader_data(), wrapper)
        learner.eval().train()
        assert learner.student.backbone.bn1.num_batches_tracked == min(step + 1, 2)


def test_train_step_calls_gradient_runner_instead_of_compute_gradients():
    learner, wrapper = build_learner("source_only")
    expected_logs = {"loss": torch.zeros(())}
    learner.gradient_runner = lambda data, optim_wrapper: expected_logs
    assert learner.train_step({}, wrapper) is expected_logs
    assert learner.last_step is None
    assert learner.steps_done == 1
