"""HRDA's multi-resolution fusion."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dalab.engine.acceleration import accelerate_learner
from dalab.models import Adapter, build_segmentor
from dalab.models.acceleration.config import AccelerationConfig
from dalab.runs.config import load_config
from tests.utils.learners import build_learner, build_loader_data
from tests.utils.segmentors import build_data_samples


def build_hrda_config(detail_size=(32, 48)):
    tiny_config = load_config("demo/dacs.py").model
    head = dict(
        tiny_config.decode_head, dropout_ratio=0.0, init_cfg=None, norm_cfg=dict(type="GN", num_groups=2)
    )
    return dict(
        tiny_config,
        backbone=dict(type="HRDAEncoder", encoder=dict(tiny_config.backbone, norm_cfg=head["norm_cfg"])),
        decode_head=dict(type="HRDAHead", head=head, attention=head, detail_size=detail_size),
    )


def upsample_maps(maps, factor=2):
    return F.interpolate(maps, scale_factor=factor, mode="bilinear")


def compute_components(model, image):
    """Return the context logits, the scale attention, and a function from a crop to its logits."""
    encoder = model.backbone.encoder
    head = model.decode_head
    context_features = encoder(F.avg_pool2d(image, 2))

    def predict_detail(crop):
        return head.head(encoder(crop))

    return head.head(context_features), head.attention(context_features).sigmoid(), predict_detail


def test_training_fuses_and_supervises_one_detail_crop(device):
    model = build_segmentor(build_hrda_config(), 5).to(device)
    adapter = Adapter(model)
    image = torch.rand(2, 3, 64, 96, device=device)
    crop_origins = set()
    label = torch.randint(5, (2, 64, 96), device=device)
    weight = torch.ones(2, 64, 96, device=device)
    inputs = adapter.normalize_image(image)
    context_logits, attention, predict_detail = compute_components(model, inputs)
    for seed in range(6):
        torch.manual_seed(seed)
        features = adapter.extract_features(image)
        output = model.decode_head.forward_all(features)
        torch.manual_seed(seed)  # the adapter samples the same crop
        cross_entropy = adapter.compute_cross_entropy(features, label.byte(), weight)
        top = int(output.rows[0])
        left = int(output.columns[0])
        crop_origins.add((top, left))
        assert top % 8 == left % 8 == 0
        window = (..., slice(top, top + 32), slice(left, left + 48))
        margins = (left, 48 - left, top, 32 - top)
        detail_logits = predict_detail(inputs[window])
        crop_mask = F.pad(torch.ones(4, 6, device=device), [margin // 8 for margin in margins])
        masked_attention = attention * crop_mask
        padded_detail_logits = F.pad(detail_logits, [margin // 4 for margin in margins])
        context_term = upsample_maps((1 - masked_attention) * context_logits)
        fused_logits = context_term + upsample_maps(masked_attention) * padded_detail_logits
        fused_loss = F.cross_entropy(upsample_maps(fused_logits, 4), label)
        detail_loss = F.cross_entropy(upsample_maps(detail_logits, 4), label[window])
        expected = 0.9 * fused_loss + 0.1 * detail_loss
        torch.manual_seed(seed)
        mmseg_losses = model.loss(inputs, build_data_samples(label))
        for loss in (
            cross_entropy,
            adapter.compute_losses(features, label.byte(), weight)["decode.loss_ce"],
            mmseg_losses["decode.loss_ce"],
        ):
            assert_close(loss, expected, rtol=1e-3, atol=0)
    assert len(crop_origins) > 3


def test_inference_slides_window_at_half_stride():
    model = build_segmentor(build_hrda_config(), 5).eval()
    image = torch.randn(2, 3, 64, 96)
    context_logits, attention, predict_detail = compute_components(model, image)
    logit_sum = torch.zeros(2, 5, 16, 24)
    window_count = torch.zeros(2, 5, 16, 24)
    for top in (0, 16, 32):
        for left in (0, 24, 48):
            window = (..., slice(top // 4, top // 4 + 8), slice(left // 4, left // 4 + 12))
            logit_sum[window] += predict_detail(image[..., top : top + 32, left : left + 48])
            window_count[window] += 1
    context_term = upsample_maps((1 - attention) * context_logits)
    detail_term = upsample_maps(attention) * logit_sum / window_count
    assert_close(model(image), context_term + detail_term, atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [(33, 47), (75, 130), (20, 200)])
def test_training_and_inference_support_any_size(size):
    model = build_segmentor(build_hrda_config(), 2)
    adapter = Adapter(model)
    label = torch.ones(1, *size)
    for training in (True, True, True, False):
        model.train(training)
        features = adapter.extract_features(torch.rand(1, 3, *size))
        assert adapter.compute_cross_entropy(features, label.byte(), label).isfinite()


@pytest.mark.slow
def test_training_needs_no_host_synchronisation_and_reduces_loss():
    learner, wrapper = build_learner("mic", build_hrda_config(), "meta")
    assert all(value.is_meta for value in learner.train_step(build_loader_data(), wrapper).values())
    learner, wrapper = build_learner("daformer", build_hrda_config(), precision="auto")
    accelerate_learner(learner, AccelerationConfig())
    data = build_loader_data()
    losses = [learner.train_step(data, wrapper)["source.decode.loss_ce"] for _ in range(20)]
    assert losses[-1] < 0.5 * losses[0]
