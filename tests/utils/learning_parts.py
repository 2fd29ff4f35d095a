"""Config overrides and reference formulas for the tests of the learner's parts."""

import math

import torch
import torch.nn.functional as F

from dalab.learning import Batch
from tests.utils.learners import build_learner, build_loader_data, standardise_images

AUXILIARY_HEAD = {
    "model.auxiliary_head": dict(type="DeepLabV2Head", in_channels=64, in_index=2, dilations=(1, 2))
}


ATTENTION_NECK = {"model.neck": dict(type="AttentionNeck", in_channels=128)}


EDGE_HEAD = {
    "model.auxiliary_head": dict(type="EdgeStreamHead", in_channels=[16, 32, 64], in_index=[0, 1, 2])
}


def build_confident_learner(method, stage=None, options=None, device="cpu"):
    """Build a learner without dropout whose student and teacher make different, confident predictions."""
    learner, wrapper = build_learner(method, device=device, options=options, stage=stage)
    learner.student.decode_head.dropout.p = 0
    models = [learner.student]
    if learner.teacher:
        models.append(learner.teacher.segmentor)
    for model in models:
        model.decode_head.conv_seg.weight.data.normal_(std=0.5)
    return learner, wrapper


def standardise_streams(data, device="cpu"):
    return [standardise_images(data[name]["image"], device) for name in ("source", "target")]


def build_depth_batches(device, **options):
    return {
        name: Batch.from_loader(fields, device)
        for name, fields in build_loader_data(depth=True, **options).items()
    }


def upsample_to_crop(maps):
    return F.interpolate(maps, (64, 64), mode="bilinear")


def flatten_gradients(module):
    return torch.cat(
        [parameter.grad.flatten() for parameter in module.parameters() if parameter.grad is not None]
    )


def assert_same_gradient(actual, expected):
    actual_gradient = flatten_gradients(actual)
    expected_gradient = flatten_gradients(expected)
    assert (actual_gradient - expected_gradient).norm() < 5e-3 * expected_gradient.norm()


def domain_loss(scores, domain):
    """Return the binary cross-entropy of discriminator logits `scores` for the label `domain` (0 or 1)."""
    return F.softplus(-scores if domain else scores).mean()


def compute_entropy(logits):
    """Return the per-pixel entropy of (N, C, H, W) `logits`, normalised to [0, 1]."""
    distribution = torch.distributions.Categorical(logits=logits.movedim(1, -1))
    return distribution.entropy() / math.log(logits.shape[1])
