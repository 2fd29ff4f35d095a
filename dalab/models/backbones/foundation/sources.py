"""Converting the config and weights of a pretrained timm model or transformers DINOv2 for timm."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ....io.weights import StateDict, locate_sibling_file, locate_weights
from ....utils.errors import InputError

_IMAGENET_NORMALISATION = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# timm's option names, and their keys in the config.json of transformers.
_DINOV2_CONFIG_KEYS = {
    "embed_dim": "hidden_size",
    "depth": "num_hidden_layers",
    "num_heads": "num_attention_heads",
    "img_size": "image_size",
    "patch_size": "patch_size",
    "mlp_ratio": "mlp_ratio",
}
# Substitutions from the state-dict keys of transformers to timm's, applied in order.
_KEY_SUBSTITUTIONS = {
    r"^dinov2(_with_registers)?\.": "",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.": "",
    r"^layernorm": "norm",
    r"^encoder\.layer": "blocks",
    r"attention\.(output\.dense|o_proj)": "attn.proj",
    r"attention\.(attention\.query|q_proj)": "attn.qkv",
    r"attention\.(attention\.key|k_proj)": "attn.key",
    r"attention\.(attention\.value|v_proj)": "attn.value",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}


def get_default_encoder() -> str:
    """Return the hub name of the default encoder: DINOv2 base with a GPU, and DINOv2 small without."""
    return "facebook/dinov2-base" if torch.cuda.is_available() else "facebook/dinov2-small"


def _convert_hub_config(hub_config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `architecture` and `options` of the `FoundationEncoder` that a config.json describes."""
    if "architecture" in hub_config:
        return {"architecture": hub_config["architecture"], "options": hub_config.get("model_args", {})}
    model_type = hub_config.get("model_type")
    if model_type not in ("dinov2", "dinov2_with_registers") or hub_config.get("use_swiglu_ffn"):
        raise InputError(
            "it is neither a timm model nor a transformers DINOv2 of size small, base or large "
            f"(`model_type` is {model_type!r})."
        )
    options = {option: hub_config[key] for option, key in _DINOV2_CONFIG_KEYS.items()}
    if hub_config.get("num_register_tokens"):
        options.update(reg_tokens=hub_config["num_register_tokens"], no_embed_class=True)
    return {"architecture": "vit_base_patch14_dinov2", "options": options}


def describe_encoder(location: str) -> tuple[dict[str, Any], dict[str, list[float]]]:
    """Read the config of a pretrained vision transformer, and download its weights if necessary.

    Args:
        location: A hub name or a directory.

    Returns:
        The options of a `FoundationEncoder`, and the `mean` and `std` of its preprocessor, from 0 to 255.

    Raises:
        InputError: The model cannot be read or is not supported.
    """
    try:
        hub_config = json.loads(locate_sibling_file(location, "config.json").read_bytes())
        locate_weights(location)  # download now, so that the download is not charged to a time budget
        encoder_options = _convert_hub_config(hub_config)
    except Exception as error:  # the hub client propagates the exceptions of its HTTP library
        raise InputError(f"Cannot use the encoder {location}: {error}") from error
    preprocessing = {**_IMAGENET_NORMALISATION, **hub_config.get("pretrained_cfg", {})}
    normalisation = {key: [255 * value for value in preprocessing[key]] for key in ("mean", "std")}
    path = Path(location).expanduser()
    encoder_options["pretrained"] = str(path.resolve()) if path.is_dir() else location
    return encoder_options, normalisation


def convert_to_timm_keys(weights: StateDict) -> StateDict:
    """Return the backbone tensors of a timm or transformers state dict, under timm's keys."""
    if not any("patch_embeddings" in key for key in weights):
        return {key: value for key, value in weights.items() if not key.startswith(("head.", "attn_pool."))}
    for pattern, replacement in _KEY_SUBSTITUTIONS.items():
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}
    for key in [key for key in weights if ".qkv." in key]:
        key_and_value = [weights.pop(key.replace("qkv", name)) for name in ("key", "value")]
        weights[key] = torch.cat([weights[key], *key_and_value])
    if "register_tokens" in weights:  # with registers, timm adds position embeddings to the patches only
        weights["reg_token"] = weights.pop("register_tokens")
        weights["cls_token"] = weights["cls_token"] + weights["pos_embed"][:, :1]
        weights["pos_embed"] = weights["pos_embed"][:, 1:]
    return {key: value for key, value in weights.items() if not key.startswith(("mask_token", "classifier."))}
