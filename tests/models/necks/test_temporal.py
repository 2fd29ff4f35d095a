"""Necks that read the features of earlier frames."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab import InputError
from dalab.models import Adapter, MemoryAttentionNeck, RecurrentNeck, build_segmentor
from tests.utils.configs import build_small_student


def compute_logits_with_neck(past_image, **neck_options):
    torch.manual_seed(0)
    neck = dict(type="RecurrentNeck", **neck_options)
    model = build_segmentor({**build_small_student("bisenetv2"), "neck": neck}, 2)
    torch.nn.init.normal_(model.neck.back.weight)
    adapter = Adapter(model.eval())
    return adapter.logits(adapter.extract_features(torch.rand(1, 3, 64, 64), past=past_image))


@pytest.mark.slow
def test_neck_stage_must_be_an_input_of_the_head():
    black_image = torch.zeros(1, 3, 64, 64)
    white_image = torch.ones(1, 3, 64, 64)
    with pytest.raises(InputError, match="stage` to 0"):
        compute_logits_with_neck(black_image, in_channels=128)
    assert not torch.equal(
        compute_logits_with_neck(black_image, in_channels=128, stage=0),
        compute_logits_with_neck(white_image, in_channels=128, stage=0),
    )


def test_neck_rejects_sliding_window_inference():
    test_cfg = dict(mode="slide", crop_size=(32, 32), stride=(32, 32))
    neck = dict(type="RecurrentNeck", in_channels=8)
    with pytest.raises(InputError, match="whole"):
        build_segmentor(dict(build_small_student("tiny"), neck=neck, test_cfg=test_cfg), 2)


def test_memory_attention_matches_its_formula():
    neck = MemoryAttentionNeck(6, 8, frames=2).eval()
    clip = torch.randn(3, 1, 6, 4, 5)
    keys = torch.cat([neck.key(frame)[0].flatten(1) for frame in clip[:2]], 1)
    values = torch.cat([neck.value(frame)[0].flatten(1) for frame in clip[:2]], 1)
    attention = (neck.query(clip[2])[0].flatten(1).T @ keys).softmax(1)
    readout = (values @ attention.T).view(1, 8, 4, 5)
    assert_close(neck.aggregate_clip(clip), neck.fuse(torch.cat([readout, neck.own(clip[2])], 1)))


@pytest.mark.slow
@pytest.mark.parametrize("neck_type", ["attention", "lstm", "gru"])
def test_neck_learns_to_copy_the_previous_frame(neck_type):
    neck = MemoryAttentionNeck(4, 16) if neck_type == "attention" else RecurrentNeck(4, 16, 2, neck_type)
    optimizer = torch.optim.Adam(neck.parameters(), 0.02)
    for _ in range(60):
        past_features = torch.randn(16, 4, 1, 1).expand(-1, -1, 3, 3)
        output = neck([torch.zeros_like(past_features)], [past_features])[-1]
        loss = F.mse_loss(output, past_features)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.4
