"""The Distillation objective."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import softmax
from scipy.stats import entropy

import dalab
from dalab import InputError
from dalab.learning.distillation import channel_wise_loss, pair_wise_loss, pixel_wise_loss
from dalab.runs.config import load_config
from dalab.runs.run_directory import RunDirectory
from tests.utils.configs import build_tiny_config


def compute_pooled_cosines(features):
    nodes = features.reshape(2, -1, 2, 2, 3, 2).mean((3, 5)).reshape(2, -1, 6)
    nodes = nodes / np.linalg.norm(nodes, axis=1, keepdims=True)
    return np.einsum("bci,bcj->bij", nodes, nodes)


def test_losses_match_their_formulas_on_valid_pixels():
    student_logits, teacher_logits = torch.randn(2, 2, 3, 4, 8)
    weight = torch.ones(2, 8, 16)
    weight[..., 12:] = 0
    valid_student_logits = student_logits[..., :6].numpy()
    valid_teacher_logits = teacher_logits[..., :6].numpy()
    expected = entropy(softmax(valid_teacher_logits, 1), softmax(valid_student_logits, 1), axis=1).mean()
    assert pixel_wise_loss(student_logits, teacher_logits, weight).item() == pytest.approx(expected, rel=1e-4)

    spatial_distributions = [
        softmax(logits.reshape(2, 3, -1), 2) for logits in (valid_teacher_logits, valid_student_logits)
    ]
    expected = entropy(*spatial_distributions, axis=2).mean()
    actual = channel_wise_loss(student_logits, teacher_logits, weight)
    assert actual.item() == pytest.approx(expected, rel=1e-4)

    teacher_features = torch.randn(2, 7, 4, 8)
    student_cosines = compute_pooled_cosines(valid_student_logits)
    teacher_cosines = compute_pooled_cosines(teacher_features[..., :6].numpy())
    expected = ((student_cosines - teacher_cosines) ** 2).mean()
    actual = pair_wise_loss(student_logits, teacher_features, weight)
    assert actual.item() == pytest.approx(expected, rel=1e-4)
    for loss in (pixel_wise_loss, channel_wise_loss, pair_wise_loss):
        assert loss(student_logits, teacher_logits, torch.zeros_like(weight)) == 0


@pytest.mark.slow
def test_student_learns_from_the_teacher_alone(trained_run_directory, synthetic_dataset, tmp_path):
    config = build_tiny_config(
        synthetic_dataset, 120, **{"streams.source": None, "default_hooks.logger.interval": 20}
    )
    config.model.decode_head.channels = 24
    objective = dict(type="Distillation", stream="target", channel=1.0, pair=1.0, temperature=2.0)
    config.learner = dict(
        teacher=dict(type="TrainedTeacher", checkpoint=str(trained_run_directory)),
        objectives=dict(distillation=objective),
    )
    report = dalab.train(config, tmp_path)
    teacher_accuracy = json.loads((trained_run_directory / "metrics.json").read_text())["aAcc"]
    assert report.domains["dusk"]["aAcc"] > 0.8 * teacher_accuracy
    history = [record for record in RunDirectory(tmp_path).read_history() if "train/lr" in record]
    for key in ("train/distillation.loss_pixel", "train/distillation.loss_channel"):
        assert history[-1][key] < history[0][key]
    assert history[-1]["train/distillation.loss_pair"] > 0
    checkpoint = load_file(tmp_path / "checkpoint.safetensors")
    for key, value in load_file(trained_run_directory / "model.safetensors").items():
        assert torch.equal(checkpoint[f"learner.teacher.segmentor.{key}"], value)


@pytest.mark.slow
def test_only_labelled_streams_add_a_supervised_loss(trained_run_directory, synthetic_dataset, tmp_path):
    config = build_tiny_config(synthetic_dataset, 1)
    config.learner = load_config("camvid/dusk_distillation_r18.py").learner
    with pytest.raises(InputError, match=r"learner\.teacher\.checkpoint"):
        dalab.train(config, tmp_path)
    dalab.train(config, tmp_path, {"learner.teacher.checkpoint": str(trained_run_directory)})
    first_record = next(RunDirectory(tmp_path).read_history())
    assert first_record["train/source.decode.loss_ce"] > 0
    assert "train/target.decode.loss_ce" not in first_record
