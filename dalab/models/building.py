"""Building a segmentor from the `model` key of a config, and querying such configs."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any

from mmengine.config import ConfigDict
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from torch import nn

from ..io.weights import check_weights_loaded, read_weights
from ..utils.errors import InputError, check_choice, prefix_config_errors
from ..utils.registry import explain_build_errors
from .interfaces import ClipNeck, DepthBackbone

# Keys that may name a file or URL. `loss_decode` is among them because `class_weight` may name a pickle.
_TRAINING_ONLY_KEYS = ("init_cfg", "pretrained", "checkpoint_path", "loss_decode", "sampler")
_SLIDING_WINDOW_OPTIONS = ("crop_size", "stride")


def _has_type(config: Mapping[str, Any], type_name: str) -> bool:
    """Return whether `config` names `type_name`, with or without a prefix such as a scope.

    The type is not looked up, because the registry imports the modules that an untrusted config names.
    """
    return str(config.get("type")).endswith(type_name)


def strip_pretrained_weights(config: Any) -> Any:
    """Return a copy of a model's `config` that can be built without opening or downloading a file."""
    if isinstance(config, list | tuple):
        return type(config)(strip_pretrained_weights(item) for item in config)
    if not isinstance(config, Mapping):
        return config
    stripped = {
        key: strip_pretrained_weights(value)
        for key, value in config.items()
        if key not in _TRAINING_ONLY_KEYS
    }
    if _has_type(config, "TIMMBackbone"):  # its default is True
        stripped["pretrained"] = False
    return stripped


def has_pretrained_weights(config: Any) -> bool:
    """Return whether a model's `config` names pretrained weights for any of its modules."""
    if isinstance(config, list | tuple):
        return any(has_pretrained_weights(item) for item in config)
    if not isinstance(config, Mapping):
        return False
    is_pretrained_by_default = _has_type(config, "TIMMBackbone") or _has_type(config, "Pretrained")
    if config.get("pretrained", is_pretrained_by_default):
        return True
    return any(has_pretrained_weights(value) for value in config.values())


def takes_depth(config: Mapping[str, Any]) -> bool:
    """Return whether the backbone in a model's `config` is an RGB-D backbone."""
    backbone_config = config.get("backbone")
    if not isinstance(backbone_config, Mapping):
        return False
    backbone_type = backbone_config.get("type")
    if isinstance(backbone_type, str):
        backbone_type = MODELS.get(backbone_type)
    return isinstance(backbone_type, type) and issubclass(backbone_type, DepthBackbone)


def takes_hha(config: Mapping[str, Any]) -> bool:
    """Return whether the backbone in a model's `config` takes HHA-encoded depth."""
    return takes_depth(config) and bool(config["backbone"].get("hha"))


def takes_whole_frames(segmentor: EncoderDecoder) -> bool:
    """Return whether `segmentor` predicts in one pass, without sliding windows or padding."""
    padding_config = getattr(segmentor.data_preprocessor, "test_cfg", None)
    return segmentor.test_cfg["mode"] == "whole" and not padding_config


def _check_test_config(test_config: Mapping[str, Any]) -> None:
    for key in test_config:
        check_choice(dict.fromkeys(["mode", *_SLIDING_WINDOW_OPTIONS]), key, "test_cfg option")
    check_choice(dict.fromkeys(["whole", "slide"]), test_config["mode"], "test_cfg.mode")
    if test_config["mode"] == "slide" and any(key not in test_config for key in _SLIDING_WINDOW_OPTIONS):
        raise InputError(
            f"test_cfg.mode 'slide' requires `crop_size` and `stride`, but `test_cfg` is {test_config}."
        )


def _set_default_class_count(config: ConfigDict, class_count: int | None) -> None:
    for key in ("decode_head", "auxiliary_head"):
        head_configs = config.get(key) or []
        if not isinstance(head_configs, list | tuple):
            head_configs = [head_configs]
        for head_config in head_configs:
            head_config.setdefault("num_classes", class_count)


def _build_with_timm_weights(config: ConfigDict) -> nn.Module:
    """Build a model, passing named weights to timm. `TIMMBackbone` itself treats any name as True."""
    backbone_config = config.get("backbone") or {}
    encoder_config = backbone_config.get("encoder", backbone_config)  # RGB-D and HRDA backbones wrap one
    if not _has_type(encoder_config, "TIMMBackbone"):
        return MODELS.build(config)
    candidates = [
        encoder_config.pop("checkpoint_path", None),
        encoder_config.get("pretrained"),
        config.pop("pretrained", None),
    ]
    locations = [candidate for candidate in candidates if candidate and isinstance(candidate, str)]
    if not locations:
        return MODELS.build(config)
    weights = read_weights(locations[0])
    encoder_config.update(pretrained=True, pretrained_cfg_overlay={"state_dict": weights})
    model = MODELS.build(config)
    encoder = model.backbone if encoder_config is backbone_config else model.backbone.encoder
    check_weights_loaded(encoder, weights, locations[0])
    return model


def _check_segmentor(segmentor: Any, class_count: int | None) -> None:
    if not isinstance(segmentor, EncoderDecoder):
        raise InputError(f"`type` must be an EncoderDecoder, but is {type(segmentor).__name__}.")
    if segmentor.with_neck and isinstance(segmentor.neck, ClipNeck) and not takes_whole_frames(segmentor):
        raise InputError(
            f"A `neck` of type {type(segmentor.neck).__name__} needs whole frames. Set `test_cfg.mode` to "
            "'whole' and remove `data_preprocessor.test_cfg`."
        )
    if class_count and segmentor.out_channels != class_count:
        raise InputError(
            f"decode_head has {segmentor.out_channels} outputs for {class_count} classes. "
            f"Remove `num_classes` and `out_channels`, or set them to {class_count}."
        )


def build_segmentor(
    config: Mapping[str, Any], class_count: int | None = None, skip_pretrained: bool = False
) -> EncoderDecoder:
    """Build and validate any MMSegmentation `EncoderDecoder`.

    Args:
        config: The `model` key of a config. It is not modified.
        class_count: The class count, which is the default `num_classes` of every head.
        skip_pretrained: Skip pretrained weights and the configured losses, for inference with weights that
            the
            caller loads.

    Raises:
        InputError: The config is invalid, or its pretrained weights cannot be loaded.
    """
    test_config = {"mode": "whole", **(config.get("test_cfg") or {})}
    config = strip_pretrained_weights(config) if skip_pretrained else copy.deepcopy(config)
    config = ConfigDict({**config, "test_cfg": test_config})
    with prefix_config_errors("model"):
        _check_test_config(test_config)
        _set_default_class_count(config, class_count)
        try:
            with warnings.catch_warnings(), explain_build_errors(MODELS, config):
                # MMSegmentation warns about a default that dalab keeps deliberately.
                warnings.filterwarnings("ignore", "Default ``avg_non_ignore``")
                segmentor = _build_with_timm_weights(config)
        except (OSError, RuntimeError) as error:  # timm loads its weights in the constructor
            raise InputError(f"cannot build the network or load its pretrained weights: {error}") from error
        _check_segmentor(segmentor, class_count)
    return segmentor
