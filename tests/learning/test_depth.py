from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab import InputError
from dalab.engine.acceleration import accelerate_learner
from dalab.learning import Step
from dalab.models import Adapter
from dalab.models.acceleration.config import AccelerationConfig
from dalab.ops.depth import berhu_loss, edge_aware_smoothness_loss
from tests.utils.learners import build_depth_gated_student, build_learner, build_loader_data
from tests.utils.learning_parts import build_depth_batches

DEPTH_REGULARIZERS = dict(near=dict(type="NearnessLoss"), smooth=dict(type="DepthSmoothness"))


MATCH_GEOMETRY = {"learner.objectives.mix.views.mix": dict(from_labels=False, match_geometry=True)}


DEPTH_METHODS = {
    "from labels": dict(method="depthmix"),
    "matched": dict(method="cross_depthmix", options=MATCH_GEOMETRY),
    "corda": dict(
        method="corda",
        student=build_depth_gated_student(),
        options={"learner.objectives.source.regularizers": DEPTH_REGULARIZERS},
    ),
}


def test_berhu_and_smoothness_match_formulas(device):
    prediction, target = torch.rand(2, 2, 1, 6, 7, device=device) / 4
    valid_mask = torch.rand_like(target) < 0.7
    errors = (4 * (prediction - target).abs())[valid_mask].tolist()
    threshold = 0.2 * max(errors)
    pixel_losses = [
        error if error <= threshold else (error * error + threshold * threshold) / (2 * threshold)
        for error in errors
    ]
    expected = np.mean(pixel_losses)
    actual = berhu_loss(prediction, torch.cat([target, valid_mask], 1))
    assert actual.item() == pytest.approx(expected, rel=1e-5)
    invalid_depth = torch.cat([target, torch.zeros_like(target)], 1)
    exact_depth = torch.cat([prediction, valid_mask], 1)
    for depth in (invalid_depth, exact_depth):
        leaf_prediction = prediction.clone().requires_grad_()
        loss = berhu_loss(leaf_prediction, depth)
        assert loss == 0
        assert torch.autograd.grad(loss, leaf_prediction)[0].isfinite().all()

    expected = 0
    for axis in (2, 3):
        depth_gradient = np.abs(np.diff(prediction.cpu().numpy(), axis=axis))
        guide_gradient = np.abs(np.diff(target.cpu().numpy(), axis=axis))
        expected += np.mean(depth_gradient * np.exp(-guide_gradient))
    actual = edge_aware_smoothness_loss(prediction, target, torch.ones_like(target))
    assert actual.item() == pytest.approx(expected, rel=1e-5)


def test_nearness_loss_and_corda_weights_match_formulas():
    learner, _ = build_learner(**DEPTH_METHODS["corda"])
    student = Adapter(learner.student.eval())
    batch = build_depth_batches("cpu")["source"]
    features = student.extract_features(batch.image)
    inverse_depth = batch.depth[:, 0]
    logits = F.interpolate(student.logits(features), (64, 64), mode="bilinear")
    pixel_losses = F.cross_entropy(logits, batch.label.long(), reduction="none")
    expected = (pixel_losses * (4 * inverse_depth).clamp(max=1)).mean()
    nearness_loss = learner.objectives["source"].regularizers["near"]
    assert_close(nearness_loss(features, batch, Step(student, {}, set(), None, None)), expected)

    learner.labeler.weighting = None
    predicted_depths = F.interpolate(student.predict_depths(features)[0], (64, 64), mode="bilinear")
    source_depth, target_depth = predicted_depths.unbind(1)
    relative_difference = (source_depth - target_depth).abs() / inverse_depth.clamp(min=0.01)
    agreement = (1 - relative_difference).clamp(min=0)
    assert_close(
        learner.labeler(student, batch, None).weight, agreement / agreement.mean(), atol=1e-4, rtol=1e-3
    )


def test_depth_loss_includes_pixels_with_zero_pseudo_label_weight():
    learner, _ = build_learner("corda", build_depth_gated_student())
    student = Adapter(learner.student)
    batch = build_depth_batches("cpu")["source"]
    loss = partial(
        learner.objectives["mix"].regularizers["depth"],
        student.extract_features(batch.image),
        step=Step(student, {}, set(), None, None),
    )
    assert loss(replace(batch, weight=0 * batch.weight)) == loss(batch) > 0


@pytest.mark.slow
def test_auxiliary_depth_task_trains_and_predicts_from_rgb_only():
    learner, wrapper = build_learner("corda", build_depth_gated_student())
    data = build_loader_data(depth=True)
    logs = [dict(learner.train_step(data, wrapper)) for _ in range(30)]
    for key in ("source.loss_depth", "source.decode.loss_ce", "source.decode1.loss_ce"):
        assert logs[-1][key] < 0.5 * logs[0][key]
    assert all(gate.both.weight[32:].any() for gate in learner.student.decode_head.gates)
    student = Adapter(learner.student.eval())
    image = torch.rand(1, 3, 64, 64)
    assert_close(
        learner.student(student.normalize_image(image)), student.logits(student.extract_features(image))
    )
    with pytest.raises(InputError, match="DepthLoss needs `depth`"):
        learner.train_step(build_loader_data(), wrapper)


@pytest.mark.slow
@pytest.mark.parametrize("method_name", DEPTH_METHODS)
def test_depth_step_has_no_host_synchronisation(method_name):
    learner, wrapper = build_learner(**DEPTH_METHODS[method_name], device="meta")
    logs = learner.compute_gradients(build_loader_data(depth=True), wrapper)
    assert all(value.is_meta for value in logs.values())


@pytest.mark.slow
@pytest.mark.parametrize("fill", [0.0, -0.0, 0.1])  # zero disparity, invalid, constant
@pytest.mark.parametrize("method_name", DEPTH_METHODS)
def test_degenerate_depth_keeps_training_finite(method_name, fill, device):
    learner, wrapper = build_learner(**DEPTH_METHODS[method_name], device=device, precision="auto")
    accelerate_learner(learner, AccelerationConfig())
    data = build_loader_data(depth=True)
    for fields in data.values():
        fields["depth"].fill_(fill)
    for _ in range(5 if device.type == "cuda" else 1):
        logs = learner.train_step(data, wrapper)
    assert all(value.isfinite().all() for value in [*logs.values(), *learner.parameters()])
    if device.type != "cpu":
        assert learner.gradient_runner.graph is not None
