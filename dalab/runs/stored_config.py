"""Validating the config stored in a run. It is untrusted, and MMEngine imports whatever a config names."""

import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from mmseg.registry import MODELS

from ..utils.errors import InputError

SCOPE_PATTERN = "mmseg|mmengine|mmpretrain|mmdet"
TYPE_PATTERN = rf"(({SCOPE_PATTERN})\.)?\w+"
TYPE_KEYS = ("type", "constructor")
SCOPE_KEYS = ("_scope_", "default_scope")
PICKLE_PATH_KEYS = ("class_weight", "class_embed_path")  # MMSegmentation unpickles the files that these name
OPTIONAL_DICT_KEYS = ("streams", "domains", "fast", "train_cfg", "planned_by", "randomness")
# `fit` and `distill` use only these hooks. Other hooks, transforms and logging backends can run any code.
PLAN_HOOK_TYPES = {"ProgressHook", "SaveHook", "PicturesHook"}
KEYS_REMOVED_FROM_PLANS = ("custom_imports", "custom_hooks", "load_from", "stages", "launcher")


def flatten_config(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Yield the dotted key, starting with `key`, and the value of every leaf that is not None."""
    if isinstance(value, Mapping | list):
        children = value.items() if isinstance(value, Mapping) else enumerate(value)
        for name, child in children:
            yield from flatten_config(child, f"{key}.{name}")
    elif value is not None:
        yield key, value


def _is_importable(type_name: str) -> bool:
    """Return whether MMEngine would import `type_name`, as it does with any type that is not registered."""
    scope, _, name = type_name.rpartition(".")
    if not scope:
        is_registered = name in MODELS.module_dict or name in MODELS.root.module_dict
        return not is_registered and bool(find_spec(name))
    return bool(find_spec(scope)) and (hasattr(import_module(scope), name) or bool(find_spec(type_name)))


def _validate_values(config: Any, root_key: str, to_train: bool) -> None:
    for key, value in flatten_config(config, root_key):
        *parents, name = key.split(".")
        text = str(value)
        is_unsafe_type = name in TYPE_KEYS and (not re.fullmatch(TYPE_PATTERN, text) or _is_importable(text))
        is_unsafe_scope = name in SCOPE_KEYS and not re.fullmatch(SCOPE_PATTERN, text)
        if is_unsafe_type or is_unsafe_scope:
            raise InputError(f"{key} is '{value}', but there is no registered type of that name.")
        # Prediction builds no losses and loads no initial weights.
        is_pickle = name in PICKLE_PATH_KEYS and (to_train or "loss_decode" not in parents)
        is_unguarded_checkpoint = to_train and name == "checkpoint" and "override" in parents
        if isinstance(value, str) and (is_pickle or is_unguarded_checkpoint):
            raise InputError(f"{key} names the file '{value}', and opening it could run code.")


def validate_untrusted_config(config: dict[str, Any], to_train: bool) -> None:
    """Raise `InputError` if building from `config` could run code.

    Args:
        to_train: Validate the whole config as a plan of `fit` or `distill`, and remove its imports, custom
            hooks and logging backends in place. Otherwise, validate only the model without its losses.
    """
    if not isinstance(config.get("model"), dict):
        raise InputError("its 'model' is not a dict.")
    for key in OPTIONAL_DICT_KEYS:
        if not isinstance(config.get(key), dict | None):
            raise InputError(f"its '{key}' is not a dict.")
    _validate_values(config["model"], "model", to_train=False)
    if not to_train:
        return
    for key in KEYS_REMOVED_FROM_PLANS:
        config.pop(key, None)
    config["visualizer"] = {"type": "Visualizer", "vis_backends": []}
    _validate_values(config, "config", to_train=True)
    for key, value in flatten_config(config, "config"):
        is_hook_type = key.startswith("config.default_hooks.") and key.endswith(".type")
        if ".pipeline." in key or (is_hook_type and value not in PLAN_HOOK_TYPES):
            raise InputError(f"{key} is '{value}', which a plan of `fit` or `distill` never contains.")
