"""Foundation encoders, and the stream that caches their tokens."""

import copy
import json

import numpy as np
import pytest
import timm
import torch
from mmengine.optim import build_optim_wrapper
from safetensors.torch import save_file
from torch.testing import assert_close

from dalab import InputError
from dalab.datasets import EncodedStream, RoadScenes, prepare_datasets, scenes
from dalab.learning import Learner
from dalab.models import Adapter, build_segmentor
from dalab.models.backbones.foundation import FoundationEncoder, describe_encoder
from tests.utils.learners import build_learner, build_loader_data

pytestmark = pytest.mark.slow


def load_encoder(directory, **options):
    model = FoundationEncoder(**describe_encoder(str(directory))[0], **options).eval()
    model.init_weights()
    return model


def extract_patch_tokens(encoder, image):
    """Return the encoder's patch tokens with shape (B, H * W, C)."""
    return encoder(image)[1].flatten(2).mT


def build_model_config(encoder, **options):
    return dict(
        type="EncoderDecoder",
        data_preprocessor=dict(type="SegDataPreProcessor", mean=[128] * 3, std=[64] * 3),
        backbone=dict(type="FoundationEncoder", **describe_encoder(encoder)[0], cell=8, **options),
        decode_head=dict(type="DetailPyramidHead", in_channels=16, width=16),
    )


@pytest.mark.parametrize("variant", ["Dinov2", "Dinov2WithRegisters"])
def test_tokens_match_transformers_dinov2(variant, tmp_path):
    import transformers

    config = getattr(transformers, f"{variant}Config")(
        hidden_size=16, num_hidden_layers=3, num_attention_heads=2, image_size=56, patch_size=14
    )
    reference = getattr(transformers, f"{variant}Model")(config).eval()
    image = torch.randn(2, 3, 56, 56)
    for parameter in reference.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    reference.save_pretrained(tmp_path)
    expected = reference(image).last_hidden_state[:, -16:]
    actual = extract_patch_tokens(load_encoder(tmp_path), image)
    assert_close(actual, expected, atol=1e-4, rtol=0)


def test_timm_directory_supplies_size_options_and_normalisation(tmp_path):
    size_options = dict(embed_dim=12, depth=2, img_size=32)
    reference = timm.create_model("vit_tiny_patch16_224", **size_options).eval()
    image = torch.randn(1, 3, 32, 32)
    save_file(reference.state_dict(), tmp_path / "model.safetensors")
    hub_config = dict(
        architecture="vit_tiny_patch16_224",
        model_args=size_options,
        pretrained_cfg=dict(mean=[0.5] * 3, std=[0.2] * 3),
    )
    (tmp_path / "config.json").write_text(json.dumps(hub_config))
    actual = extract_patch_tokens(load_encoder(tmp_path), image)
    assert_close(actual, reference.forward_features(image)[:, 1:])
    assert describe_encoder(str(tmp_path))[1] == dict(mean=[127.5] * 3, std=[51] * 3)
    for options in (
        dict(architecture="resnet18"),
        dict(architecture="hf-hub:a/b"),
        dict(architecture="vit_tiny_patch16_224", options=dict(checkpoint_path="x.pth")),
    ):
        with pytest.raises(InputError):
            FoundationEncoder(**options)
    with pytest.raises(InputError, match="Cannot use the encoder"):
        describe_encoder(str(tmp_path / "none"))


def test_chunked_attention_matches_timm(encoder_directory):
    model = copy.deepcopy(load_encoder(encoder_directory, cell=4))
    image = torch.randn(2, 3, 70, 90)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        chunked_tokens = model(image)[1]
    assert chunked_tokens.shape[2:] == (18, 22)
    assert (chunked_tokens - model(image)[1]).norm() < 0.03 * chunked_tokens.norm()


def test_rein_matches_formula_after_deep_copy(encoder_directory):
    model = copy.deepcopy(load_encoder(encoder_directory, tune="rein"))
    frozen_encoder = load_encoder(encoder_directory)
    rein = model.rein
    tokens = torch.randn(2, 9, 16)
    rein.scale.data.fill_(0.5)
    frozen_output = frozen_encoder.vit.blocks[3](tokens)
    patches = frozen_output[:, 1:]
    learned_tokens = rein.left[3] @ rein.right[3]
    similarity = torch.einsum("bnd,md->bnm", patches, learned_tokens).div(4).softmax(2)
    token_update = similarity[..., 1:] @ rein.to_change(learned_tokens)[1:]
    expected = patches + 0.5 * rein.finish(token_update + patches)
    assert_close(model.vit.blocks[3](tokens), torch.cat([frozen_output[:, :1], expected], 1))


@pytest.mark.parametrize(
    ("tune", "expected_modules"), [("frozen", set()), ("rein", {"rein"}), ("full", {"vit"})]
)
def test_tune_mode_updates_only_its_parameters(encoder_directory, tune, expected_modules, device):
    learner, wrapper = build_learner("dacs", build_model_config(encoder_directory, tune=tune), device)
    initial_state = copy.deepcopy(learner.student.backbone.state_dict())
    data = build_loader_data()
    losses = [learner.train_step(data, wrapper)["source.decode.loss_ce"] for _ in range(8)]
    for model in (learner.student, learner.teacher.segmentor):
        final_state = model.backbone.state_dict()
        changed_keys = [key for key in initial_state if not torch.equal(initial_state[key], final_state[key])]
        assert {key.split(".")[0] for key in changed_keys} == expected_modules
    assert losses[-1] < losses[0]


def test_layer_decay_scales_learning_rates(encoder_directory):
    learner = Learner(
        build_model_config(encoder_directory, tune="full", layer_decay=0.5),
        "camvid",
        dict(a=dict(type="Supervised", stream="a")),
    )
    config = dict(
        constructor="FusedOptimConstructor",
        optimizer=dict(type="AdamW", lr=1.0),
        paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=10))),
    )
    learning_rates = {
        parameter: group["lr"]
        for group in build_optim_wrapper(learner, config).optimizer.param_groups
        for parameter in group["params"]
    }
    vit = learner.student.backbone.vit
    weights = [
        vit.pos_embed,
        vit.blocks[0].norm1.weight,
        vit.blocks[5].norm1.weight,
        vit.blocks[6].attn.qkv.weight,
        learner.student.decode_head.conv_seg.weight,
    ]
    assert [learning_rates[parameter] for parameter in weights] == [2**-7, 2**-6, 0.5, 1, 10]


@pytest.mark.parametrize("size", [(9, 11), (64, 96), (75, 131)])
def test_cached_tokens_give_same_logits_at_any_size(encoder_directory, size):
    model = build_segmentor(build_model_config(encoder_directory), 2).eval()
    image = torch.rand(1, 3, *size)
    adapter = Adapter(model)
    expected = adapter.logits(adapter.extract_features(image))
    tokens = model.backbone.encode_tokens(adapter.build_inputs(image))
    actual = adapter.logits(adapter.extract_features(image, tokens=tokens))
    assert_close(actual, expected)


@pytest.mark.parametrize("view_count", [5, 24, 100])
def test_encoded_stream_tokens_align_with_pixels(synthetic_dataset, view_count):
    def compute_patch_means(image):
        patches = torch.tensor(image).float().unflatten(-2, (-1, 8)).unflatten(-4, (-1, 8))
        return patches.mean((-2, -4))

    dataset = RoadScenes(
        scenes.CLASSES, images=synthetic_dataset / "source/images", labels=synthetic_dataset / "source/labels"
    )
    prepare_datasets([dataset])
    stream = EncodedStream(dataset, (72, 48), batch_size=20, views=view_count)
    stream.encode_views(compute_patch_means, 8)
    batch = stream.get_batch((0,), 3)
    valid_mask = batch["weight"][:, ::8, ::8] > 0
    assert torch.equal(batch["tokens"][valid_mask], compute_patch_means(batch["image"].numpy())[valid_mask])
    assert not valid_mask.all()
    assert (batch["label"][batch["weight"] == 0] == 255).all()
    assert len({view["image"].tobytes() for view in stream.views}) >= 0.95 * view_count
    assert_close(stream.get_batch((0,), 3), batch)
    label_values = np.concatenate([view["label"].ravel() for view in stream.views])
    assert len(np.unique(label_values)) == 8
