"""SFNet's flow alignment."""

import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab.models.decode_heads.sfnet_head import FlowAlignment


def test_flow_alignment_starts_as_bilinear_upsampling_and_follows_its_flow():
    alignment = FlowAlignment(4)
    coarse = torch.randn(1, 4, 5, 6)
    fine = torch.randn(1, 4, 10, 12)
    upsampled = F.interpolate(coarse, (10, 12), mode="bilinear")
    assert_close(alignment(coarse, fine), upsampled)
    horizontal_shift = torch.tensor([2.0, 0.0])[:, None, None]
    alignment.flow.register_forward_hook(lambda module, inputs, flow: flow + horizontal_shift)
    assert_close(alignment(coarse, fine)[..., :-1], upsampled[..., 1:])
