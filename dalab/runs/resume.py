"""Checking that a config and its data continue a stored run."""

import re
from collections.abc import Mapping
from typing import Any

from ..io.classes import ClassSet
from ..utils.errors import InputError
from .config import get_enabled_entries
from .run_directory import RunDirectory, convert_to_final_paths
from .stored_config import flatten_config

# The config keys that define a run, and so must not change when it resumes.
DEFINING_KEYS = ("model", "learner", "streams", "optim_wrapper", "param_scheduler", "randomness")
# Data may move, since its content is checked, and initial weights are no longer used.
MUTABLE_KEY_PATTERN = re.compile(
    r".*\.((dataset|context)\.(root|images|labels|depth)|(depth_)?pretrained|label_set|checkpoint(_path)?|with_cp)"
)


def _flatten_defining_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for name in DEFINING_KEYS for key, value in flatten_config(config.get(name), name)}


def check_config_resumes(
    run: RunDirectory, config: Mapping[str, Any], classes: ClassSet, needs_checkpoint: bool = True
) -> None:
    """Raise `InputError` if `run` was started with settings other than the serialised `config`.

    A directory without a description passes, since resuming it starts a new run.

    Args:
        needs_checkpoint: Also reject a finished run whose checkpoint is missing.
    """
    if not run.description_path.exists():
        return
    stored_config, stored_classes = run.read()
    prefix = f"Cannot resume {run.path}:"
    if stored_classes.names != classes.names:
        raise InputError(
            f"{prefix} `classes` is {classes.names}, but the run was started with {stored_classes.names}."
        )
    if needs_checkpoint and run.model_path.exists() and not run.find_latest_checkpoint():
        raise InputError(f"{prefix} it is finished, and {run.checkpoint_path.name} is missing or damaged.")
    stored_max_iters = get_enabled_entries(stored_config, "train_cfg").get("max_iters")
    max_iters = get_enabled_entries(config, "train_cfg").get("max_iters")
    if isinstance(max_iters, int) and isinstance(stored_max_iters, int) and max_iters < stored_max_iters:
        raise InputError(f"{prefix} train_cfg.max_iters was {stored_max_iters} and is now {max_iters}.")

    has_content_hashes = bool(run.read_description().content_hashes)
    stored_values = _flatten_defining_keys(stored_config)
    values = _flatten_defining_keys(convert_to_final_paths(config))
    for key in sorted(stored_values.keys() | values.keys()):
        stored_value = stored_values.get(key)
        value = values.get(key)
        # The content hash covers the frames that a list file selects.
        is_list_file = key.endswith(".dataset.subset") and type(stored_value) is type(value) is str
        may_change = MUTABLE_KEY_PATTERN.fullmatch(key) or (is_list_file and has_content_hashes)
        if stored_value != value and not may_change:
            raise InputError(f"{prefix} {key} was {stored_value} and is now {value}.")


def check_content_resumes(run: RunDirectory, content_hashes: Mapping[str, str]) -> None:
    """Raise `InputError` if one of `content_hashes` differs from the hash that `run` has under its key.

    Runs of dalab 0.1.0 have no hashes, and pass.
    """
    stored_hashes = run.read_description().content_hashes if run.description_path.exists() else {}
    for key, content_hash in content_hashes.items():
        if stored_hashes.get(key, content_hash) != content_hash:
            raise InputError(
                f"Cannot resume {run.path}: the content of {key} has changed since the run was started. "
                "Restore it, or start a new run with `overwrite`."
            )
