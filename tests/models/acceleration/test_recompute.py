"""Activation checkpointing."""

import copy

import pytest
import torch
from mmseg.registry import MODELS
from torch.testing import assert_close

from dalab.models.acceleration.recompute import recompute_blocks


def run_training_pass(backbone):
    """Return the gradients and the number of elements that autograd saved for the backward pass."""
    element_counts = []

    def record_element_count(tensor):
        element_counts.append(tensor.numel())
        return tensor

    torch.manual_seed(0)
    with torch.autograd.graph.saved_tensors_hooks(record_element_count, lambda tensor: tensor):
        loss = backbone(torch.rand(2, 3, 64, 64))[-1][:, 0].sum()
    loss.backward()
    return [parameter.grad for parameter in backbone.parameters()], sum(element_counts)


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [dict(type="MiT", variant="b0"), dict(type="ResNet", depth=18, base_channels=8, stem_channels=8)],
)
def test_checkpointing_saves_fewer_tensors_and_keeps_gradients_and_statistics(config):
    reference = MODELS.build(config)
    checkpointed = copy.deepcopy(reference)
    assert recompute_blocks(checkpointed) >= 8
    checkpointed = copy.deepcopy(checkpointed)
    expected_gradients, reference_element_count = run_training_pass(reference)
    gradients, checkpointed_element_count = run_training_pass(checkpointed)
    assert checkpointed_element_count < reference_element_count / 2
    assert_close(gradients, expected_gradients, atol=0, rtol=0)
    assert_close(checkpointed.state_dict(), reference.state_dict(), atol=0, rtol=0)
