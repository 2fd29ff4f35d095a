"""Building segmentors and loading their pretrained weights."""

import fractions

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from dalab import InputError
from dalab.learning import Learner
from dalab.models import build_segmentor
from dalab.models.building import has_pretrained_weights
from dalab.runs.config import load_student_config
from tests.utils.segmentors import load_model_config


@pytest.mark.slow
def test_timm_backbone_loads_named_weights_file(tmp_path):
    weights = timm.create_model("resnet18").state_dict()
    save_file(weights, tmp_path / "complete.safetensors")
    save_file(dict(list(weights.items())[3:]), tmp_path / "partial.safetensors")
    model = load_model_config("r18")
    model["backbone"]["pretrained"] = str(tmp_path / "complete.safetensors")
    backbone = build_segmentor(model, 3).backbone
    assert torch.equal(backbone.timm_model.conv1.weight, weights["conv1.weight"])
    for name in ("partial.safetensors", "absent.pth"):
        model["backbone"]["pretrained"] = str(tmp_path / name)
        with pytest.raises(InputError, match="weights"):
            build_segmentor(model, 3)


def build_pretrained_learner(path):
    model = load_model_config("tiny")
    model["backbone"]["init_cfg"] = dict(type="Pretrained", checkpoint=str(path))
    learner = Learner(model, "camvid", dict(source=dict(type="Supervised", stream="source")), teacher={})
    learner.init_weights()
    return learner


def test_pretrained_init_cfg_initialises_student_and_teacher(tmp_path):
    weights = build_segmentor(load_model_config("tiny"), 11).backbone.state_dict()
    torch.save({**weights, "fc.weight": torch.zeros(3, 3)}, tmp_path / "encoder.pth")
    learner = build_pretrained_learner(tmp_path / "encoder.pth")
    assert_close(learner.student.backbone.state_dict(), weights)
    assert_close(learner.teacher.segmentor.backbone.state_dict(), weights)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"other.weight": torch.zeros(2, 2)}, "do not fit"),
        ({"meta": fractions.Fraction(1, 3)}, "do not fit"),
        (np.random.default_rng(0).bytes(99), "weights.pth"),
        (b"", "weights.pth"),
        (None, "weights.pth"),
    ],
    ids=["unrelated", "objects", "noise", "empty", "absent"],
)
def test_invalid_weights_file_raises_input_error(tmp_path, content, message):
    if isinstance(content, bytes):
        (tmp_path / "weights.pth").write_bytes(content)
    elif content:
        torch.save(content, tmp_path / "weights.pth")
    with pytest.raises(InputError, match=message):
        build_pretrained_learner(tmp_path / "weights.pth")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(type="EncoderDecodr"), "Did you mean 'EncoderDecoder'"),
        (dict(backbone__type="ResNett"), "backbone.*Did you mean 'ResNet'"),
        (dict(backbone__dept=18), "backbone.*Did you mean 'depth'"),
        (dict(decode_head__dropout_rate=0), "decode_head.*Did you mean 'dropout_ratio'"),
        (dict(decode_head__type="SwiftNetHead", decode_head__grid_row=2), "Did you mean 'grid_rows'"),
        (dict(decode_head__type="SFNetHead", decode_head__in_indx=2), "Did you mean 'in_index'"),
        (dict(decode_head__loss_decode=dict(type="BoundaryAwarLoss")), "Did you mean 'BoundaryAwareLoss'"),
    ],
)
def test_misspelt_type_or_option_suggests_closest_name(options, message):
    with pytest.raises(InputError, match=message):
        build_segmentor(load_model_config("tiny", **options), 3)


def test_has_pretrained_weights_on_shipped_students():
    actual = {
        name: has_pretrained_weights(load_student_config(name).model)
        for name in ("enet", "bisenetv2", "stdc1", "gscnn_r50", "segformer_b0")
    }
    assert actual == dict(enet=False, bisenetv2=False, stdc1=True, gscnn_r50=True, segformer_b0=True)
