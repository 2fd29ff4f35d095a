"""The MiT backbone and its weight formats."""

import re

import pytest
import torch
from mmseg.models.backbones import MixVisionTransformer
from safetensors.torch import save_file
from torch.testing import assert_close

from dalab import InputError
from dalab.models import MiT

pytestmark = pytest.mark.slow

# MMSegmentation's layer names, mapped to those in the checkpoints of SegFormer's authors.
AUTHORS_LAYER_NAMES = {
    "projection": "proj",
    "attn.out_proj": "proj",
    "ffn.layers.0": "mlp.fc1",
    "ffn.layers.1": "mlp.dwconv.dwconv",
    "ffn.layers.4": "mlp.fc2",
}


def build_mmseg_b0():
    return MixVisionTransformer(embed_dims=32, num_layers=[2, 2, 2, 2], num_heads=[1, 2, 5, 8]).eval()


def load_mit(path, variant="b0"):
    encoder = MiT(variant, str(path))
    encoder.init_weights()
    return encoder.eval()


@pytest.mark.parametrize("with_cp", [False, True])
def test_outputs_and_gradients_match_mmseg(device, with_cp, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    reference = build_mmseg_b0().to(device)
    encoder = MiT("b0", with_cp=with_cp).eval().to(device)
    encoder.load_state_dict(reference.state_dict())
    image = torch.randn(2, 3, 67, 96, device=device, requires_grad=True)
    actual_stages = encoder(image)
    expected_stages = reference(image)
    assert_close(actual_stages, expected_stages, atol=1e-3, rtol=1e-3)
    actual_gradient = torch.autograd.grad(actual_stages[-1][:, 0].sum(), image)[0]
    expected_gradient = torch.autograd.grad(expected_stages[-1][:, 0].sum(), image)[0]
    assert_close(actual_gradient, expected_gradient, atol=1e-3, rtol=1e-2)


def test_hugging_face_directories_load(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.SegformerConfig(initializer_range=0.1)
    reference = transformers.SegformerForImageClassification(config).eval()
    reference.save_pretrained(tmp_path / "saved")  # with the keys of the hub's files
    (tmp_path / "bin").mkdir()
    # `state_dict` has the keys of the installed transformers version.
    torch.save(reference.state_dict(), tmp_path / "bin/pytorch_model.bin")
    image = torch.randn(1, 3, 64, 64)
    expected = reference.segformer(image, output_hidden_states=True).hidden_states[:3]
    for directory in ("saved", "bin"):
        assert_close(load_mit(tmp_path / directory)(image)[:3], list(expected), atol=2e-3, rtol=2e-3)


def convert_to_authors_keys(weights):
    converted_weights = {"head.weight": torch.zeros(1000, 256)}
    for key, value in weights.items():
        stage, module_index, suffix = re.fullmatch(r"layers\.(\d)\.(\d)\.(.*)", key).groups()
        for mmseg_name, authors_name in AUTHORS_LAYER_NAMES.items():
            suffix = suffix.replace(mmseg_name, authors_name)
        module_name = ("patch_embed", "block", "norm")[int(module_index)]
        key = f"{module_name}{int(stage) + 1}.{suffix}"
        if "in_proj_" in key:
            width = len(value) // 3
            converted_weights[key.replace("attn.in_proj_", "q.")] = value[:width]
            converted_weights[key.replace("attn.in_proj_", "kv.")] = value[width:]
        elif "mlp.fc" in key and value.ndim == 4:
            converted_weights[key] = value[..., 0, 0]
        else:
            converted_weights[key] = value
    return converted_weights


def test_authors_and_mmseg_checkpoints_load(tmp_path):
    weights = build_mmseg_b0().state_dict()
    torch.save(convert_to_authors_keys(weights), tmp_path / "authors.pth")
    segmentor_weights = {f"backbone.{key}": value for key, value in weights.items()}
    torch.save({"state_dict": segmentor_weights}, tmp_path / "segmentor.pth")
    save_file(dict(weights), tmp_path / "mmseg.safetensors")
    for name in ("authors.pth", "segmentor.pth", "mmseg.safetensors"):
        assert_close(load_mit(tmp_path / name).state_dict(), weights)
    with pytest.raises(InputError, match=r"authors\.pth do not fit.*misshapen"):
        load_mit(tmp_path / "authors.pth", "b1")


def test_hub_download_falls_back_to_pytorch_model_bin(tmp_path, monkeypatch):
    import huggingface_hub

    weights = build_mmseg_b0().state_dict()
    torch.save(weights, tmp_path / "pytorch_model.bin")

    def download_file(repository, name):
        if (repository, name) != ("maker/mit-b0", "pytorch_model.bin"):
            raise huggingface_hub.errors.LocalEntryNotFoundError("absent")
        return str(tmp_path / name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    assert_close(load_mit("maker/mit-b0").state_dict(), weights)
    with pytest.raises(InputError, match="maker/other"):
        load_mit("maker/other")
