"""Converting published MiT weights to MMSegmentation's state-dict keys."""

import re

import torch

from ...io.weights import StateDict, strip_prefix

# The authors' and Hugging Face's layer names (before and since transformers 5), and MMSegmentation's.
_LAYER_NAMES = {
    r"attention\.(self\.query|q_proj)": "attn.q",
    r"attention\.(self\.key|k_proj)": "attn.k",
    r"attention\.(self\.value|v_proj)": "attn.v",
    r"attention\.(self\.sr|sequence_reduction\.sequence_reduction)|attn\.sr": "attn.sr",
    r"attention\.(self|sequence_reduction)\.layer_norm": "attn.norm",
    r"attention\.(output\.dense|o_proj)|attn\.proj": "attn.attn.out_proj",
    r"layer_norm_1|layernorm_before": "norm1",
    r"layer_norm_2|layernorm_after": "norm2",
    r"mlp\.(dense1|fc1)": "ffn.layers.0",
    r"mlp\.dwconv\.dwconv": "ffn.layers.1",
    r"mlp\.(dense2|fc2)": "ffn.layers.4",
    r"proj": "projection",
    r"layer_norm": "norm",
}
# MMSegmentation stores a stage as [patch embedding, blocks, norm]. These are the key prefixes of the three
# in the authors' code, which numbers stages from 1, and in transformers before and since version 5.
_STAGE_PREFIXES = [
    r"patch_embed(?P<authors>\d)|encoder\.patch_embeddings\.(?P<v4>\d)|stages\.(?P<v5>\d)\.patch_embeddings",
    r"block(?P<authors>\d)|encoder\.block\.(?P<v4>\d)|stages\.(?P<v5>\d)\.blocks",
    r"norm(?P<authors>\d)|encoder\.layer_norm\.(?P<v4>\d)|stages\.(?P<v5>\d)\.layer_norm",
]
_KEY_SUFFIX = r"\.(?:(?P<block>\d+)\.)?(?P<layer>.*?)\.?(?P<parameter>weight|bias)"


def _convert_layer_name(name: str) -> str:
    for pattern, mmseg_name in _LAYER_NAMES.items():
        if re.fullmatch(pattern, name):
            return mmseg_name
    return name


def _convert_key(key: str) -> str | None:
    """Return MMSegmentation's key for a backbone tensor, or None for any other, such as a classifier's."""
    if key.startswith("layers."):
        return key
    for module_index, prefix in enumerate(_STAGE_PREFIXES):
        match = re.fullmatch(f"(?:{prefix}){_KEY_SUFFIX}", key)
        if match:
            stage_index = int(match["authors"]) - 1 if match["authors"] else int(match["v4"] or match["v5"])
            components = [match["block"], _convert_layer_name(match["layer"]), match["parameter"]]
            return f"layers.{stage_index}.{module_index}.{'.'.join(filter(None, components))}"
    return None


def convert_to_mmseg_keys(weights: StateDict) -> StateDict:
    """Return the backbone's tensors under MMSegmentation's keys.

    Args:
        weights: The state dict of a backbone or a whole model, with the authors', Hugging Face's or
            MMSegmentation's keys.
    """
    converted = {}
    for key, value in strip_prefix(strip_prefix(weights, "segformer."), "backbone.").items():
        mmseg_key = _convert_key(key)
        if mmseg_key:
            converted[mmseg_key] = value
    for key in list(converted):
        match = re.fullmatch(r"(.*\.attn)\.q\.(weight|bias)", key)
        if match:  # torch's attention stores the query, key and value projections in one tensor
            prefix, parameter = match.groups()
            projection_keys = [f"{prefix}.{name}.{parameter}" for name in ("q", "kv", "k", "v")]
            projections = [converted.pop(name) for name in projection_keys if name in converted]
            converted[f"{prefix}.attn.in_proj_{parameter}"] = torch.cat(projections)
        elif ".ffn." in key and converted[key].ndim == 2:  # linear layers become 1x1 convolutions
            converted[key] = converted[key][..., None, None]
    return converted
