"""The adapter on MMSegmentation's and dalab's segmentors."""

import copy

import pytest
import torch
from mmseg.structures import SegDataSample
from torch.testing import assert_close

from dalab import InputError
from dalab.inference.predictor import Predictor
from dalab.models import Adapter, build_segmentor
from dalab.models.acceleration.rewrites import use_channels_last
from tests.utils.datasets import TRAIN_ID, render_scene
from tests.utils.learners import build_learner, build_loader_data
from tests.utils.segmentors import build_data_samples, load_model_config, sum_losses


def build_tiny_model_config(head, **options):
    return dict(load_model_config("tiny"), decode_head=dict(norm_cfg=dict(type="BN"), **head), **options)


ALL_STAGES_OPTIONS = dict(in_channels=[16, 32, 64, 128], in_index=[0, 1, 2, 3], channels=16)


LAST_STAGE_OPTIONS = dict(in_channels=128, channels=16)


OHEM_LOSS = dict(type="OhemCrossEntropy")


STUDENT_CONFIGS = {
    **{name: load_model_config(name) for name in ("r18", "segformer_b0", "bisenetv2", "stdc1", "ddrnet23s")},
    "daformer": build_tiny_model_config(dict(type="DAFormerHead", embed_channels=8, **ALL_STAGES_OPTIONS)),
    "deeplabv2": build_tiny_model_config(dict(type="DeepLabV2Head", in_channels=128)),
    "deeplabv3+": build_tiny_model_config(
        dict(
            type="DepthwiseSeparableASPPHead",
            c1_in_channels=16,
            c1_channels=8,
            dilations=(1, 2),
            **LAST_STAGE_OPTIONS,
        )
    ),
    "STDC detail head": dict(
        load_model_config("tiny"), auxiliary_head=dict(type="STDCHead", num_classes=2, **LAST_STAGE_OPTIONS)
    ),
    "danet": build_tiny_model_config(dict(type="DAHead", pam_channels=8, **LAST_STAGE_OPTIONS)),
    "dice": build_tiny_model_config(
        dict(
            type="FCNHead",
            loss_decode=[dict(type="DiceLoss"), dict(type="CrossEntropyLoss")],
            **LAST_STAGE_OPTIONS,
        )
    ),
    "ocrnet": dict(
        load_model_config("tiny"),
        type="CascadeEncoderDecoder",
        num_stages=2,
        decode_head=[
            dict(type="FCNHead", **LAST_STAGE_OPTIONS),
            dict(type="OCRHead", ocr_channels=8, **LAST_STAGE_OPTIONS),
        ],
    ),
    "pidnet": build_tiny_model_config(
        dict(
            type="PIDHead",
            in_channels=32,
            channels=16,
            loss_decode=[dict(type="CrossEntropyLoss"), OHEM_LOSS, dict(type="BoundaryLoss"), OHEM_LOSS],
        ),
        backbone=dict(type="PIDNet", channels=8, ppm_channels=8),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDENT_CONFIGS)
def test_segmentor_trains_all_parameters_under_dacs(name, device):
    learner, wrapper = build_learner("dacs", STUDENT_CONFIGS[name], device)
    use_channels_last(learner)
    logs = learner.compute_gradients(build_loader_data(size=(64, 64)), wrapper)
    assert all(value.isfinite() for value in logs.values())
    assert logs["mix.loss_ce"] > 0
    names_without_gradient = [
        key
        for key, parameter in learner.student.named_parameters()
        if parameter.requires_grad and parameter.grad is None
    ]
    assert not names_without_gradient


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in STUDENT_CONFIGS if name != "pidnet"])
def test_accelerated_losses_match_mmseg_losses(name):
    reference = build_segmentor(STUDENT_CONFIGS[name], 19).train()
    for module in reference.modules():
        if "Drop" in type(module).__name__:
            module.eval()
    accelerated = copy.deepcopy(reference)
    use_channels_last(accelerated)
    assert list(accelerated.state_dict()) == list(reference.state_dict())
    source = build_loader_data(size=(64, 64))["source"]
    if name != "ddrnet23s":  # DDRHead does not pass `ignore_index` to its losses
        source["label"][:, :9] = 255
    images = source["image"].permute(0, 3, 1, 2)
    samples = build_data_samples(source["label"])
    inputs = (images - reference.data_preprocessor.mean) / reference.data_preprocessor.std
    expected = sum_losses(reference.loss(inputs.contiguous(), samples))
    adapter = Adapter(accelerated)
    features = adapter.extract_features(images / 255)
    actual_losses = adapter.compute_losses(features, source["label"], source["weight"].float())
    actual = sum(actual_losses.values())
    assert_close(actual, expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(data_preprocessor__bgr_to_rgb=False),
        dict(data_preprocessor__test_cfg=dict(size_divisor=32)),
        dict(test_cfg=dict(mode="slide", crop_size=(48, 48), stride=(32, 32))),
        dict(decode_head__align_corners=True),
    ],
)
def test_prediction_matches_mmseg_inference(options):
    segmentor = build_segmentor(load_model_config("tiny", **options), 19).eval()
    image, _ = render_scene(3, TRAIN_ID, (101, 70))
    size = (140, 203)
    metainfo = dict(ori_shape=size, img_shape=image.shape[:2])
    bgr_image = torch.tensor(image[..., ::-1].copy()).permute(2, 0, 1)
    (result,) = segmentor.test_step(dict(inputs=[bgr_image], data_samples=[SegDataSample(metainfo=metainfo)]))
    expected = result.pred_sem_seg.data[0]
    assert len(expected.unique()) > 1
    actual = Predictor(segmentor)(image, size)
    assert (actual == expected).float().mean() > 0.999


def test_heads_run_once_for_the_same_features():
    segmentor = build_segmentor(
        dict(load_model_config("tiny"), auxiliary_head=dict(type="FCNHead", **LAST_STAGE_OPTIONS)), 3
    )
    called_heads = []
    for head in (segmentor.decode_head, segmentor.auxiliary_head):
        head.register_forward_hook(lambda module, inputs, output: called_heads.append(module))
    adapter = Adapter(segmentor)
    features = adapter.extract_features(torch.rand(2, 3, 32, 32))
    assert adapter.get_cached_outputs() == {}
    label = torch.zeros(2, 32, 32, dtype=torch.uint8)
    losses = adapter.compute_losses(features, label, torch.ones(2, 32, 32))
    assert list(losses) == ["decode.loss_ce", "aux.loss_ce"]
    assert adapter.compute_output(features, "logits") is adapter.logits(features)
    assert list(adapter.get_cached_outputs()) == ["logits", "auxiliary"]
    assert called_heads == [segmentor.auxiliary_head, segmentor.decode_head]


def test_unsupported_inputs_and_outputs_name_the_required_module():
    adapter = Adapter(build_segmentor(load_model_config("tiny"), 3))
    image = torch.rand(2, 3, 32, 32)
    with pytest.raises(InputError, match="FoundationEncoder"):
        adapter.extract_features(image, tokens=image)
    with pytest.raises(InputError, match="RecurrentNeck"):
        adapter.extract_features(image, past=image)
    with pytest.raises(InputError, match="DepthGatedHead"):
        adapter.predict_depths(adapter.extract_features(image))
