"""RGB-D backbones."""

import copy

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from mmengine.config import Config
from mmengine.runner import Runner
from mmseg.registry import MODELS
from safetensors.torch import save_file
from torch.testing import assert_close
from torchvision.ops import deform_conv2d

import dalab
from dalab import InputError
from dalab.engine.acceleration import accelerate_learner
from dalab.inference.predictor import Predictor
from dalab.models import build_segmentor
from dalab.models.acceleration.config import AccelerationConfig
from dalab.models.backbones.rgbd import DepthAwareConv, SAGateFusion, SConv
from dalab.runs.config import load_config
from tests.utils.configs import build_tiny_config, strip_downloads
from tests.utils.datasets import save_image
from tests.utils.learners import build_learner, build_loader_data

CONFIG_NAMES = ["early_fusion", "fusenet", "rfnet", "esanet", "sagate", "depth_aware", "sconv"]


TINY_MODEL_CONFIG = load_config("demo/dacs.py").model


ENCODER_CONFIGS = {
    "mmseg": dict(TINY_MODEL_CONFIG.backbone),
    "deep stem": dict(TINY_MODEL_CONFIG.backbone, type="ResNetV1c", out_indices=(0, 2)),
    "timm": dict(type="TIMMBackbone", model_name="resnet10t", pretrained=False, out_indices=(1, 2, 3, 4)),
    # `mlp_ratio` shrinks the classifier, which timm builds and then discards.
    "vgg": dict(
        type="TIMMBackbone", model_name="vgg11_bn", mlp_ratio=0.01, pretrained=False, out_indices=(2, 3)
    ),
    "mit": dict(type="MiT", variant="b0"),
}


def build_small_model_config(name):
    model = load_config(f"rgbd/{name}_r18.py").model
    model.backbone.encoder = TINY_MODEL_CONFIG.backbone
    model.decode_head.update(in_channels=TINY_MODEL_CONFIG.decode_head.in_channels, channels=24)
    return model


def sample_inputs(inverse_depth=None):
    if inverse_depth is None:
        depth = torch.rand(2, 1, 66, 70) / 4
    else:
        depth = torch.full((2, 1, 66, 70), inverse_depth)
    return torch.cat([torch.randn(2, 3, 66, 70), depth, torch.ones_like(depth)], 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "backbone, encoder, inverse_depth",
    [
        *((dict(type="EarlyFusion"), name, None) for name in ("mmseg", "timm", "mit")),
        (dict(type="DepthGuided", operator=dict(type="SConv"), layers=["*.conv?"]), "mmseg", None),
        (dict(type="DepthGuided", operator=dict(type="DepthAwareConv"), layers=["*.conv?"]), "mmseg", 0.1),
    ],
)
def test_initial_output_matches_rgb_encoder(backbone, encoder, inverse_depth):
    reference = MODELS.build(ENCODER_CONFIGS[encoder])
    model = MODELS.build(dict(backbone, encoder=ENCODER_CONFIGS[encoder]))
    model.encoder.load_state_dict(reference.state_dict())
    model = copy.deepcopy(model)  # as the teacher does
    reference.eval()
    model.eval()
    inputs = sample_inputs(inverse_depth)
    assert_close(list(model(inputs)), list(reference(inputs[:, :3])), atol=2e-4, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ENCODER_CONFIGS)
def test_two_stream_runs_stages_of_its_encoder(encoder):
    model = MODELS.build(
        dict(type="TwoStream", encoder=ENCODER_CONFIGS[encoder], fusion=dict(type="SumFusion"))
    ).eval()
    inputs = sample_inputs()
    rgb_stages = list(model.encoder(inputs[:, :3]))
    assert_close(model(inputs), rgb_stages)
    for gain in model.fusions.parameters():
        gain.data.fill_(1)
    assert not torch.allclose(model(inputs)[0], rgb_stages[0])


@pytest.mark.slow
def test_both_streams_load_pretrained_weights(tmp_path):
    weights = timm.create_model("resnet18").state_dict()
    save_file(weights, tmp_path / "r18.safetensors")
    model = load_config(
        "rgbd/rfnet_r18.py", {"model.backbone.encoder.pretrained": str(tmp_path / "r18.safetensors")}
    ).model
    segmentor = build_segmentor(model, 19)
    segmentor.init_weights()
    for stream in (segmentor.backbone.encoder, segmentor.backbone.depth_encoder):
        assert torch.equal(stream.timm_model.layer3[1].conv1.weight, weights["layer3.1.conv1.weight"])
    parameter_count = sum(parameter.numel() for parameter in segmentor.parameters())
    assert parameter_count == pytest.approx(23.69e6, rel=0.03)  # as published for RFNet


@pytest.mark.parametrize("stride, dilation", [(1, 1), (2, 1), (1, 2)])
def test_operators_match_formulas(stride, dilation, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    conv = torch.nn.Conv2d(4, 5, 3, stride, dilation, dilation).to(device)
    features = torch.randn(2, 4, 9, 8, device=device)
    depth_aware = DepthAwareConv(1.5)
    sconv = SConv(6).to(device).eval()
    depth = torch.rand_like(features[:, :1])
    depth_aware.depth = depth
    sconv.depth = depth
    depth[0, 0, 4, 4] = 0  # missing depth
    tap_depths = F.unfold(depth.where(depth != 0, torch.nan), 3, dilation, dilation, stride)
    similarity = (-1.5 * (tap_depths - tap_depths[:, 4:5]).abs()).exp().nan_to_num(1)
    patches = F.unfold(features, 3, dilation, dilation, stride).unflatten(1, (4, 9))
    expected = (
        torch.einsum("ock,bckp,bkp->bop", conv.weight.flatten(2), patches, similarity) + conv.bias[:, None]
    )
    assert_close(depth_aware(conv, features).flatten(2), expected, atol=1e-4, rtol=1e-4)

    for parameter in sconv.parameters():
        parameter.data.normal_(std=0.2)
    spatial_features = sconv.project(depth)
    conv_options = dict(stride=stride, padding=dilation, dilation=dilation)
    offsets = sconv.offsets(spatial_features)[..., ::stride, ::stride].contiguous()
    gathered_features = deform_conv2d(
        spatial_features, offsets, sconv.gather.weight, sconv.gather.bias, **conv_options
    )
    mask = 2 * sconv.weights(gathered_features.relu()).sigmoid()
    expected = deform_conv2d(features, offsets, conv.weight, conv.bias, **conv_options, mask=mask)
    assert_close(sconv(conv, features), expected, atol=1e-4, rtol=1e-4)


def test_sa_gate_blends_original_streams():
    rgb, depth = torch.rand(2, 1, 8, 5, 5)
    next_rgb, next_depth, merged = SAGateFusion(8, last=False)(rgb, depth)
    weights = (merged - depth) / (rgb - depth)
    assert_close(weights, weights[:, :1].expand_as(weights), atol=1e-2, rtol=0)
    assert_close([next_rgb, next_depth], [(rgb + merged) / 2, (depth + merged) / 2])


def test_depth_dropout_equals_missing_depth():
    model = MODELS.build(dict(type="EarlyFusion", encoder=ENCODER_CONFIGS["mmseg"], depth_dropout=0.25))
    encoded_depths = []
    model.encode = lambda image, depth: encoded_depths.append(depth.flatten())
    model(torch.ones(400, 5, 1, 1))
    model.eval()
    model(torch.ones(400, 5, 1, 1))
    model(torch.zeros(1, 5, 1, 1))
    training_depth, evaluation_depth, missing_depth = encoded_depths
    assert (training_depth == missing_depth).float().mean() == pytest.approx(0.25, abs=0.07)
    assert (evaluation_depth != missing_depth).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIG_NAMES)
def test_backbone_trains_under_mic_and_uses_depth(name, device):
    learner, wrapper = build_learner(
        "mic",
        build_small_model_config(name),
        device,
        "auto",
        {"learner.objectives.masked.views.mask.patch": 8},
    )
    accelerate_learner(learner, AccelerationConfig())
    data = build_loader_data(depth=True, hha=name == "sagate")
    losses = [learner.train_step(data, wrapper)["source.decode.loss_ce"].item() for _ in range(6)]
    assert losses[-1] < 0.95 * losses[0]
    if device.type != "cpu":
        assert learner.gradient_runner.graph is not None
    predictor = Predictor(learner.eval().teacher.segmentor)
    image = data["source"]["image"][0].numpy()
    depth = data["source"]["depth"][0].numpy()
    assert not torch.equal(predictor.predict_logits(image, depth), predictor.predict_logits(image))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sagate", "sconv", "depth_gated"])
def test_model_trains_in_mmengine_runner(name, synthetic_dataset, tmp_path):
    def build_loader_config(*transforms):
        pipeline = [
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations"),
            dict(
                type="LoadDepth",
                folder=str(synthetic_dataset / "source/depth"),
                depth_format="metres",
                hha=name == "sagate",
            ),
            *transforms,
            dict(type="PackSegInputs" if name == "depth_gated" else "PackRGBDInputs"),
        ]
        data_prefix = dict(
            img_path=str(synthetic_dataset / "source/images"),
            seg_map_path=str(synthetic_dataset / "source/labels"),
        )
        dataset = dict(
            type="BaseSegDataset",
            img_suffix=".png",
            data_prefix=data_prefix,
            metainfo=dict(classes=list("abcdefgh")),
        )
        return dict(
            dataset=dict(dataset, pipeline=pipeline), sampler=dict(type="DefaultSampler"), batch_size=4
        )

    if name == "depth_gated":
        model = copy.deepcopy(TINY_MODEL_CONFIG)
        model.decode_head = dict(type="DepthGatedHead", trunk=model.decode_head)
    else:
        model = build_small_model_config(name)
    model.decode_head.num_classes = 8
    model.data_preprocessor.size = (72, 72)
    model.test_cfg = dict(mode="whole")
    config = dict(
        default_scope="mmseg",
        randomness=dict(seed=0),
        work_dir=str(tmp_path),
        model=strip_downloads(model),
        train_dataloader=build_loader_config(
            dict(type="RandomCrop", crop_size=(72, 72)), dict(type="RandomFlip", prob=0.5)
        ),
        val_dataloader=build_loader_config(),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=5e-3)),
        train_cfg=dict(by_epoch=True, max_epochs=12, val_interval=99),
        val_cfg={},
        val_evaluator=dict(type="IoUMetric"),
        default_hooks=dict(checkpoint=None),
    )
    runner = Runner.from_cfg(Config(config))
    runner.train()
    assert runner.val()["aAcc"] > 65


@pytest.mark.slow
def test_predict_and_pseudo_label_accept_depth(synthetic_dataset, trained_run_directory, tmp_path):
    config = build_tiny_config(synthetic_dataset, 40)
    run_directory = tmp_path / "run"
    val_directory = synthetic_dataset / "val"
    image_directory = val_directory / "images"
    config.model = build_small_model_config("sagate")
    with pytest.raises(InputError, match=r"streams\.source\.dataset: the model takes depth"):
        dalab.train(config, run_directory)
    config.streams.target.dataset.depth = False
    for dataset, name in ((config.streams.source.dataset, "source"), (config.domains.dusk, "val")):
        dataset.update(depth=str(synthetic_dataset / name / "depth"), depth_format="metres")
    expected = dalab.train(config, run_directory).domains["dusk"]["mIoU"]

    def compute_miou(command, **options):
        output_directory = tmp_path / command.__name__
        command(run_directory, image_directory, output_directory, overwrite=True, **options)
        report = dalab.score(output_directory / "labels", val_directory / "labels", config.classes)
        _, metrics = report.domains.popitem()
        return metrics["mIoU"]

    depth_options = dict(depth=val_directory / "depth", depth_format="metres")
    pseudo_label_miou = compute_miou(dalab.pseudo_label, **depth_options, dense=True, radius=0)
    assert pseudo_label_miou == pytest.approx(expected, abs=1)
    assert compute_miou(dalab.predict, **depth_options) == pytest.approx(expected, abs=0.01)
    assert compute_miou(dalab.predict, depth=False) != pytest.approx(expected, abs=0.01)
    augmented_result = dalab.pseudo_label(
        run_directory, image_directory, tmp_path / "views", flip=True, zooms=(0.8, 1), **depth_options
    )
    assert augmented_result.frames == 5
    with pytest.raises(InputError, match=r"without.depth|`depth`|depth=False"):
        compute_miou(dalab.predict)
    with pytest.raises(InputError, match="takes no depth"):
        dalab.predict(trained_run_directory, image_directory, tmp_path / "rgb", **depth_options)
    unpaired_image_path = save_image(tmp_path / "other.png", np.zeros((64, 128, 3), np.uint8))
    with pytest.raises(InputError, match=r"other\.png has no depth map"):
        dalab.predict(run_directory, unpaired_image_path, tmp_path / "unpaired", **depth_options)
