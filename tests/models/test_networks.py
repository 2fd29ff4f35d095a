"""Complete networks: the shipped students and MMSegmentation's base models."""

import pytest
import torch

from dalab.deployment.profiling import count_parameters
from dalab.inference.predictor import Predictor
from dalab.models import build_segmentor
from dalab.runs.config import load_student_config
from tests.utils.configs import PARAMETER_COUNTS, build_small_student, strip_downloads
from tests.utils.learners import build_learner, build_loader_data
from tests.utils.segmentors import build_data_samples, sum_losses

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name", [name for name, published_count in PARAMETER_COUNTS.items() if published_count]
)
def test_parameter_count_matches_paper(name):
    with torch.device("meta"):
        segmentor = build_segmentor(load_student_config(name).model, 19, skip_pretrained=True)
    assert count_parameters(Predictor(segmentor)) / 1e6 == pytest.approx(PARAMETER_COUNTS[name], rel=0.035)


@pytest.mark.parametrize("name", PARAMETER_COUNTS)
def test_network_learns_two_classes_at_odd_size_with_mmseg_loss(name, device):
    source = build_loader_data(size=(75, 53))["source"]
    images = source["image"].permute(0, 3, 1, 2).to(device) / 64 - 2
    label = (source["label"] == 0).long().to(device)
    segmentor = build_segmentor(build_small_student(name), 2).to(device).train()
    segmentor.init_weights()
    samples = build_data_samples(label)
    optimizer = torch.optim.Adam(segmentor.parameters(), 2e-3)
    loss_history = []
    for _ in range(8):
        optimizer.zero_grad()
        losses = segmentor.loss(images, samples)
        sum_losses(losses).backward()
        optimizer.step()
        loss_history.append(losses["decode.loss_ce"].item())
    assert min(loss_history[-3:]) < 0.93 * loss_history[0]
    assert not [key for key, parameter in segmentor.named_parameters() if parameter.grad is None]
    prediction = segmentor.eval().predict(images[:1, :, :33, :47])[0]
    assert prediction.pred_sem_seg.shape == (33, 47)


MMSEG_NETWORKS = [
    "bisenetv1_r18-d32",
    "icnet_r50-d8",
    "erfnet_fcn",
    "fast_scnn",
    "pspnet_r50-d8",
    "fastfcn_r50-d32_jpu_psp",
    "fcn_hr18",
    "fcn_unet_s5-d16",
]


@pytest.mark.parametrize("name", MMSEG_NETWORKS)  # test_adapter.py covers further heads
def test_mmseg_network_trains_under_dacs(name, tmp_path):
    (tmp_path / "student.py").write_text(f"_base_ = 'mmseg::_base_/models/{name}.py'\n")
    model = strip_downloads(load_student_config(tmp_path / "student.py").model)
    for key in ("decode_head", "auxiliary_head"):
        heads = model.get(key, [])
        if not isinstance(heads, list):
            heads = [heads]
        for head in heads:
            del head["num_classes"]
    learner, wrapper = build_learner("dacs", model)
    logs = learner.compute_gradients(build_loader_data(size=(32, 32)), wrapper)
    assert all(value.isfinite() for value in logs.values())
    assert logs["mix.loss_ce"] > 0
    assert next(learner.student.backbone.parameters()).grad.abs().sum() > 0
