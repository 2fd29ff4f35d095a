"""STDC's detail head."""

import torch
from mmseg.registry import MODELS
from torch.testing import assert_close

from tests.utils.segmentors import build_data_samples


def test_losses_match_formulas():
    head = MODELS.build(dict(type="DetailHead", in_channels=4, channels=4))
    label = torch.tensor([[[0, 0, 1, 1, 255, 255]]])
    logits = torch.randn(1, 1, 1, 6)
    losses = head.loss_by_feat(logits, build_data_samples(label))
    probabilities = logits.flatten().sigmoid()[:4]
    likelihood = (1 - probabilities[0]) * probabilities[1] * probabilities[2] * (1 - probabilities[3])
    assert_close(losses["loss_edges"], -likelihood.log() / 6)
    intersection = probabilities[1] + probabilities[2]
    dice_coefficient = (2 * intersection + 1) / (probabilities.square().sum() + 2 + 1)
    assert_close(losses["loss_dice"], 1 - dice_coefficient)
