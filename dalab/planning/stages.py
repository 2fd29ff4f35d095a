"""Expanding a recipe: a config whose `stages` each override it, and may use the results of earlier ones."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..runs.config import get_enabled_entries, load_config
from ..runs.run_directory import RunDirectory
from ..utils.errors import InputError, check_choice, prefix_config_errors

STAGE_REFERENCE_PATTERN = re.compile(r"@(\w+)(/.*)?")


@dataclass(frozen=True)
class TrainingStage:
    """One stage of a recipe.

    Attributes:
        label: The options of a stage that pseudo-labels a stream, or None for one that trains.
    """

    name: str
    directory: Path
    config: Config
    label_options: dict[str, Any] | None


def _resolve_references(value: Any, directories: Mapping[str, Path]) -> Any:
    """Return a copy of `value` in which each '@name' is the directory of that earlier stage."""
    if isinstance(value, Mapping):
        return {key: _resolve_references(child, directories) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_resolve_references(child, directories) for child in value)
    match = STAGE_REFERENCE_PATTERN.fullmatch(value) if isinstance(value, str) else None
    if not match:
        return value
    if not directories:
        raise InputError(f"'{value}' names an earlier stage, but this is the first.")
    return f"{check_choice(directories, match[1], 'earlier stage')}{match[2] or ''}"


def _overrides_key(overrides: Any, dotted_key: str) -> bool:
    for key in dotted_key.split("."):
        if not isinstance(overrides, Mapping) or key not in overrides:
            return False
        overrides = overrides[key]
    return not isinstance(overrides, Mapping)


def plan_stages(
    recipe: Config, overridden_keys: Iterable[str] = (), run_directory: RunDirectory | None = None
) -> list[TrainingStage]:
    """Return the stages in order. The last one trains in the run directory, and the others in its `stages/`.

    Args:
        overridden_keys: The dotted keys that the user set, which a stage must not silently set again.
        run_directory: By default, the recipe's `work_dir`.
    """
    if not isinstance(recipe.stages, Mapping):
        raise InputError(f"`stages` must be a dict of named stages, not {recipe.stages!r}.")
    run = run_directory or RunDirectory(recipe.get("work_dir") or "")
    stage_overrides = get_enabled_entries(recipe, "stages")
    stages: list[TrainingStage] = []
    for name, overrides in stage_overrides.items():
        with prefix_config_errors(f"stages.{name}"):
            if not re.fullmatch(r"\w+", name) or not isinstance(overrides, Mapping):
                raise InputError("a stage must be a dict, with a name of letters, digits and underscores.")
            for key in overridden_keys:
                if _overrides_key(overrides, key):
                    raise InputError(f"the stage sets its own {key}. Override stages.{name}.{key} instead.")
            overrides = _resolve_references(overrides, {stage.name: stage.directory for stage in stages})
            label_options = overrides.pop("label", None)
            is_last = len(stages) + 1 == len(stage_overrides)
            directory = run.path if is_last else run.stage_directory / name
            overrides["work_dir"] = str(directory)
            overrides["planned_by"] = {"stages": [stage.name for stage in stages] if is_last else []}
            base_config = copy.deepcopy(recipe)
            base_config.pop("stages")
            stages.append(TrainingStage(name, directory, load_config(base_config, overrides), label_options))
    if not stages or stages[0].label_options is not None or stages[-1].label_options is not None:
        raise InputError("The first and the last of `stages` must train a model.")
    return stages
