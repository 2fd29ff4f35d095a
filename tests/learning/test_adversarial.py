import copy
import math

import pytest
import torch
import torch.nn.functional as F

from dalab import InputError
from tests.utils.learners import build_learner, build_loader_data
from tests.utils.learning_parts import (
    AUXILIARY_HEAD,
    assert_same_gradient,
    build_confident_learner,
    domain_loss,
    standardise_streams,
    upsample_to_crop,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "loss"),
    [("adaptsegnet", "cross_entropy"), ("advent", "cross_entropy"), ("adaptsegnet", "least_squares")],
)
def test_student_and_discriminator_gradients_are_separate(method, loss, device):
    regularizers_key = "learner.objectives.target.regularizers"
    options = {
        f"{regularizers_key}.{name}.{option}": value
        for name in ("main", "auxiliary")
        for option, value in (("loss", loss), ("channels", 8))
    }
    options |= AUXILIARY_HEAD | {
        f"{regularizers_key}.main.weight": 300.0,
        f"{regularizers_key}.auxiliary.weight": 100.0,
        f"{regularizers_key}.main.fade_steps": 4,
    }
    learner, wrapper = build_confident_learner(method, options=options, device=device)
    learner.steps_done += 1
    student = copy.deepcopy(learner.student)
    regularizers = learner.objectives["target"].regularizers
    discriminators = [copy.deepcopy(regularizers[name].discriminator) for name in ("main", "auxiliary")]
    data = build_loader_data()
    learner.compute_gradients(data, wrapper)

    def transform_logits(logits):
        probabilities = logits.softmax(1)
        if method == "adaptsegnet":
            return probabilities
        return -probabilities * torch.log2(probabilities + 1e-30) / math.log2(19)

    def gan_loss(scores, domain):
        if loss == "cross_entropy":
            return domain_loss(scores, domain)
        return ((scores - domain) ** 2).mean()

    source_features, target_features = (
        student.backbone(image) for image in standardise_streams(data, device)
    )
    label = data["source"]["label"].long().to(device)
    for head, discriminator, weight in zip(
        (student.decode_head, student.auxiliary_head), discriminators, (225, 100), strict=True
    ):
        source_logits = upsample_to_crop(head(source_features))
        target_logits = upsample_to_crop(head(target_features))
        discriminator.requires_grad_(False)
        adversarial_loss = gan_loss(discriminator(transform_logits(target_logits)), 0)
        student_loss = F.cross_entropy(source_logits, label) + weight * adversarial_loss
        student_loss.backward(retain_graph=True)
        discriminator.requires_grad_(True)
        source_loss = gan_loss(discriminator(transform_logits(source_logits.detach())), 0)
        target_loss = gan_loss(discriminator(transform_logits(target_logits.detach())), 1)
        discriminator_loss = (source_loss + target_loss) / 2
        discriminator_loss.backward()
    assert_same_gradient(learner.student, student)
    for name, discriminator in zip(regularizers, discriminators, strict=True):
        assert_same_gradient(regularizers[name].discriminator, discriminator)


@pytest.mark.slow
def test_discriminator_trains_with_separate_optimizer():
    learner, wrapper = build_confident_learner(
        "adaptsegnet",
        options=AUXILIARY_HEAD | {"learner.objectives.target.regularizers.main.optimizer.lr": 3e-4},
    )
    optimizer_settings = [
        (type(optimizer).__name__, optimizer.param_groups[0]["lr"]) for optimizer in wrapper.optimizers
    ]
    assert optimizer_settings == [("SGD", 0.05), ("Adam", 3e-4), ("Adam", 1e-4)]
    assert len(set(wrapper.parameters)) == len(wrapper.parameters) == len(list(learner.parameters()))
    data = build_loader_data()
    losses = [learner.train_step(data, wrapper)["target.loss_main_discriminator"] for _ in range(25)]
    assert losses[0] == pytest.approx(math.log(2), abs=0.02)
    assert losses[-1] < 0.5


@pytest.mark.slow
def test_error_names_missing_output_or_objective():
    for options, message in (
        ({}, "Unknown output of the model 'auxiliary'"),
        ({"learner.objectives.target.regularizers.main.like": "day"}, "no earlier objective named 'day'"),
    ):
        learner, wrapper = build_learner("adaptsegnet", options=options)
        with pytest.raises(InputError, match=message):
            learner.train_step(build_loader_data(), wrapper)
