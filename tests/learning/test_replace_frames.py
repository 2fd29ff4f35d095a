"""The view that replaces past frames with those of another clip."""

import pytest
import torch

from dalab.learning import Batch, ReplaceFrames


def test_replaced_frames_come_from_another_clip():
    past = torch.arange(200.0)[:, None, None, None].expand(-1, 12, 2, 2)
    batch = Batch(past[:, :3], torch.zeros(200, 2, 2), torch.ones(200, 2, 2), past=past)
    augmented_batch = ReplaceFrames()(batch, None)
    replaced_mask = (augmented_batch.past != past)[:, ::3, 0, 0]
    assert augmented_batch.image is batch.image
    assert replaced_mask.sum(1).max() == 2
    assert replaced_mask.float().mean(0).tolist() == pytest.approx([26 / 64] * 4, abs=0.1)
