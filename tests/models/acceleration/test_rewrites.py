"""Layer rewrites."""

import copy

import torch
from torch import nn

from dalab.models.acceleration.rewrites import cast_weights_once


def test_precast_weights_keep_outputs_and_state_dict_keys():
    reference = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Linear(6, 2))
    precast = copy.deepcopy(reference)
    cast_weights_once(precast, torch.bfloat16)
    precast = copy.deepcopy(precast)
    image = torch.rand(1, 3, 8, 8)
    assert list(precast.state_dict()) == list(reference.state_dict())
    assert torch.equal(precast(image), reference(image))
    for layer in precast:
        nn.init.zeros_(layer.weight)  # autocast must use the stored copy
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(precast(image), reference(image))
