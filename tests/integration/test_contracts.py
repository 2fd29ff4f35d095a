"""Contracts of every loss and backbone that dalab registers. The learning tests cover the views."""

import inspect

import pytest
import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch.testing import assert_close

from dalab.models import backbones, necks
from dalab.models.backbones.rgbd.fusion import Fusion
from dalab.models.backbones.rgbd.operators import DepthOperator
from dalab.models.interfaces import DepthBackbone
from dalab.models.losses import PixelLoss
from dalab.runs.config import load_student_config
from tests.utils.configs import METHOD_FAMILIES

REGISTERED_TYPES = {
    name: registered_type
    for name, registered_type in MODELS.module_dict.items()
    if registered_type.__module__.partition(".")[0] == "dalab"
}
LOSS_NAMES = sorted(
    name for name, registered_type in REGISTERED_TYPES.items() if issubclass(registered_type, PixelLoss)
)
BACKBONE_NAMES = sorted(
    name
    for name in backbones.__all__
    if not issubclass(REGISTERED_TYPES[name], Fusion | DepthOperator) and name != "RGBDPreProcessor"
)

RESNET_CONFIG = load_student_config("tiny").model.backbone
FOUNDATION_OPTIONS = METHOD_FAMILIES["unimatch_v2"]["model.backbone"]
BACKBONE_OPTIONS = dict(
    DilatedVGG16=dict(channels=2),
    VGG16=dict(channels=2),
    TwoStream=dict(fusion=dict(type="SAGateFusion")),
    DepthGuided=dict(operator=dict(type="SConv")),
    MiT=dict(variant="b0"),
    FoundationEncoder={key: value for key, value in FOUNDATION_OPTIONS.items() if key != "_delete_"},
)


def test_known_losses_and_backbones_are_selected():
    assert set(LOSS_NAMES) >= {"BoundaryAwareLoss", "BoundaryRelaxationLoss"}
    assert set(BACKBONE_NAMES) >= {
        *BACKBONE_OPTIONS,
        "ENet",
        "ESPNet",
        "EarlyFusion",
        "HRDAEncoder",
        "WithImage",
    }


def test_every_registered_model_type_is_classified():
    classified_names = {*LOSS_NAMES, *backbones.__all__, *necks.__all__}
    for name, registered_type in REGISTERED_TYPES.items():
        if registered_type.__module__.startswith("dalab.models."):
            assert name in classified_names or issubclass(registered_type, BaseDecodeHead), name


@pytest.mark.parametrize("name", LOSS_NAMES)
def test_loss_follows_mmseg_call_convention(name):
    loss = MODELS.build(dict(type=name))
    label = torch.randint(3, (2, 4, 4)).repeat_interleave(4, 1).repeat_interleave(4, 2)
    label[:, :3] = 255
    logits = torch.randn(2, 3, 16, 16, requires_grad=True)
    loss(logits, label, ignore_index=255).backward()
    assert loss.loss_name.startswith("loss_")
    assert logits.grad.any()
    assert not logits.grad[:, :, :3].any()
    one_hot_mask = label[:, None] == torch.arange(3)[:, None, None]
    correct_logits = torch.where(one_hot_mask, 50.0, 0.0)
    assert loss(correct_logits, label) < 1e-4 < loss(-correct_logits, label) < torch.inf
    assert loss(logits, torch.full_like(label, 255)) == 0
    assert loss(logits, label, weight=torch.zeros(2, 16, 16)) == 0
    assert_close(MODELS.build(dict(type=name, loss_weight=2.0))(logits, label), 2 * loss(logits, label))


@pytest.mark.slow
@pytest.mark.parametrize("name", BACKBONE_NAMES)
def test_backbone_trains_at_odd_size_and_is_independent_of_batch(name):
    config = {"type": name, **BACKBONE_OPTIONS.get(name, {})}
    if "encoder" in inspect.signature(REGISTERED_TYPES[name]).parameters:
        config["encoder"] = RESNET_CONFIG
    backbone = MODELS.build(config)
    backbone.init_weights()
    depth_planes = backbone.depth_planes if isinstance(backbone, DepthBackbone) else 0
    images = torch.rand(2, 3 + depth_planes, 70, 91)
    loss = sum(stage.square().mean() for stage in backbone(images) if stage.requires_grad)
    loss.backward()
    gradients = [parameter.grad for parameter in backbone.parameters() if parameter.grad is not None]
    assert gradients
    assert all(gradient.isfinite().all() for gradient in gradients)
    backbone.eval()
    for batch_stage, single_stage in zip(backbone(images), backbone(images[:1]), strict=True):
        assert_close(batch_stage[:1], single_stage, atol=1e-3, rtol=1e-3)
