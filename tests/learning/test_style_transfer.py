import copy

import pytest
import torch.nn.functional as F
from torch.testing import assert_close

from tests.utils.learners import build_loader_data, standardise_images
from tests.utils.learning_parts import (
    assert_same_gradient,
    build_confident_learner,
    domain_loss,
    standardise_streams,
    upsample_to_crop,
)


@pytest.mark.slow
def test_gradients_match_equations_and_student_stays_frozen():
    learner, wrapper = build_confident_learner(
        "segan", "style", {"stages.style.learner.objectives.style.channels": 8}
    )
    objective = learner.objectives["style"]
    data = build_loader_data()
    objective.generator.out.weight.data.normal_(std=0.01)
    student = copy.deepcopy(learner.student)
    generator = copy.deepcopy(objective.generator)
    discriminator = copy.deepcopy(objective.discriminator)
    learner.compute_gradients(data, wrapper)

    source, target = standardise_streams(data)
    generated_image = generator(data["source"]["image"].permute(0, 3, 1, 2) / 255)
    restyled = standardise_images(255 * generated_image.permute(0, 2, 3, 1), "cpu")
    student.eval()
    semantic_loss = F.cross_entropy(upsample_to_crop(student(restyled)), data["source"]["label"].long())
    perceptual_loss = F.mse_loss(student.backbone(restyled)[-1], student.backbone(source)[-1])
    generator_loss = domain_loss(discriminator(restyled), 1) + 10 * semantic_loss + perceptual_loss
    generator_loss.backward()
    discriminator.zero_grad()
    source_loss = domain_loss(discriminator(source), 0)
    restyled_loss = domain_loss(discriminator(restyled.detach()), 0)
    target_loss = domain_loss(discriminator(target), 1)
    discriminator_loss = (source_loss + restyled_loss) / 2 + target_loss
    discriminator_loss.backward()
    assert_same_gradient(objective.generator, generator)
    assert_same_gradient(objective.discriminator, discriminator)
    wrapper.finish_step()
    assert_close(learner.student.state_dict(), student.state_dict(), rtol=0, atol=0)
