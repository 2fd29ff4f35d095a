import copy

import pytest
import torch
from torch.testing import assert_close

from dalab.learning import Batch, ConfidentPixels, ConfidentShare
from tests.utils.learners import build_loader_data, build_step
from tests.utils.learning_parts import (
    EDGE_HEAD,
    build_confident_learner,
    compute_entropy,
    standardise_streams,
    upsample_to_crop,
)


def test_confidence_threshold_weightings():
    batch = Batch(torch.zeros(1, 3, 1, 5), torch.zeros(1, 1, 5), torch.tensor([[[1.0, 1, 1, 1, 0]]]))
    confidence = torch.tensor([[[0.99, 0.5, 0.97, 0.98, 0.99]]])
    assert ConfidentPixels()(confidence, batch).tolist() == [[[1, 0, 1, 1, 0]]]
    assert ConfidentShare()(confidence, batch).tolist() == [[[0.75, 0.75, 0.75, 0.75, 0]]]


@pytest.mark.slow
def test_certainty_weights_pseudo_labels_of_fixed_teacher():
    learner, wrapper = build_confident_learner("semantic_edge", "self_training", EDGE_HEAD)
    data = build_loader_data()
    initial_state = copy.deepcopy(learner.teacher.state_dict())
    target = standardise_streams(data)[1]
    entropy = compute_entropy(learner.teacher.segmentor(target))
    expected = (1 - upsample_to_crop(entropy[:, None])[:, 0]) ** 2
    assert_close(build_step(learner, data).get_labelled_batch("target").weight, expected, atol=1e-4, rtol=0)
    learner.train_step(data, wrapper)
    assert_close(learner.teacher.state_dict(), initial_state, rtol=0, atol=0)
