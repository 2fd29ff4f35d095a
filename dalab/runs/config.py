"""Loading configs, and rejecting keys that would have no effect."""

import difflib
import json
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.config.utils import MODULE2PACKAGE

from ..utils.errors import InputError, check_choice, prefix_config_errors, suggest_choice

REQUIRED_KEYS = ("classes", "model")
CONFIG_KEYS = (
    *REQUIRED_KEYS,
    "learner",
    "streams",
    "domains",
    "fast",
    "num_workers",
    "optim_wrapper",
    "param_scheduler",
    "train_cfg",
    "stages",
    "planned_by",  # the request from which a recipe, `fit` or `distill` generated the config
    "default_hooks",
    "custom_hooks",
    "visualizer",
    "randomness",
    "env_cfg",
    "log_level",
    "launcher",
    "work_dir",
    "resume",
    "overwrite",
    "load_from",
    "load_new_classes",
    "custom_imports",
    "default_scope",
    "runner_type",
)
# MMSegmentation's keys that would silently have no effect, and the keys that replace them.
REPLACED_KEYS = {
    "train_dataloader": "streams",
    "val_dataloader": "domains",
    "test_dataloader": "domains",
    "val_evaluator": "domains",
    "test_evaluator": "domains",
    "val_cfg": "train_cfg.val_interval",
    "test_cfg": "model.test_cfg",
    "auto_scale_lr": "optim_wrapper.optimizer.lr",
    "compile": "fast.compile",
    "seed": "randomness.seed",
}
SECTION_OPTIONS = {
    "env_cfg": ("cudnn_benchmark", "mp_cfg", "dist_cfg", "resource_limit"),
    "randomness": ("seed", "deterministic"),
}
LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")
CONFIG_SUFFIXES = (".py", ".json", ".yaml", ".yml")


def get_shipped_config_directory() -> Path:
    """Return the directory of the configs, inside an installed package or beside a source checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def load_config(config: str | Path | Config, options: Mapping[str, Any] | None = None) -> Config:
    """Load a config and validate its keys.

    Args:
        config: A file, a shipped config such as 'gta5/daformer_mitb5.py', or a `Config` to copy.
        options: Overrides by dotted key, such as `{'randomness.seed': 1}`.
    """
    loaded = config.copy() if isinstance(config, Config) else _read_config_file(Path(config))
    for key, value in (options or {}).items():
        section = key.split(".")[0]
        if section in REPLACED_KEYS:
            raise InputError(f"Unknown option '{key}'. Use '{REPLACED_KEYS[section]}'.")
        if section not in CONFIG_KEYS:
            raise InputError(f"Unknown option '{key}'. {suggest_choice(section, CONFIG_KEYS)}")
        with prefix_config_errors(key):
            if key == "train_cfg.max_iters":
                _shorten_planned_decay(loaded, value)
            loaded.merge_from_dict({key: value})
    check_config_keys(loaded)
    return loaded


def _shorten_planned_decay(config: Config, max_iters: object) -> None:
    """Make the decay in a `config.json` of `fit` or `distill` end at a smaller `max_iters`.

    dalab 0.1.0 stored the planned number of steps as the scheduler's `end`. Such a file is recognised by
    its one objective, `joint`. The engine extends any decay that ends before a larger `max_iters`.
    """
    objectives = get_enabled_entries(get_enabled_entries(config, "learner"), "objectives")
    schedulers = config.get("param_scheduler")
    is_stored_plan = Path(config.filename or "").suffix == ".json" and list(objectives) == ["joint"]
    if not (is_stored_plan and schedulers and isinstance(schedulers, list) and isinstance(max_iters, int)):
        return
    is_changed = max_iters != get_enabled_entries(config, "train_cfg").get("max_iters")
    if is_changed and schedulers[-1].get("end", 0) > max_iters:
        del schedulers[-1]["end"]


def _read_config_file(path: Path) -> Config:
    shipped_path = get_shipped_config_directory() / str(path).removeprefix("configs/")
    config_path = next(filter(Path.is_file, (path, shipped_path)), None)
    if config_path is None:
        raise InputError(f"There is no config file {path}.")
    if any(distributions(name="onedl-mmsegmentation")):
        MODULE2PACKAGE["mmseg"] = "onedl-mmsegmentation"  # so that `_base_ = 'mmseg::...'` finds the fork
    try:
        return Config.fromfile(config_path, lazy_import=False)
    except Exception as error:  # a config is a program, and can raise any exception
        raise InputError(f"Cannot read {path}: {type(error).__name__}: {error}") from error


def load_student_config(name: str | Path) -> Config:
    """Load the config of a shipped student, such as 'enet', or a config file that has a `model`."""
    if Path(name).suffix in CONFIG_SUFFIXES:
        config = _read_config_file(Path(name))
        if not config.get("model"):
            raise InputError(f"{name} has no 'model'.")
        return config
    paths = sorted(get_shipped_config_directory().glob("_base_/students/[!_]*.py"))
    return _read_config_file(check_choice({path.stem: path for path in paths}, str(name), "student"))


def check_config_keys(config: Config) -> None:
    """Raise `InputError` for a missing, replaced or misspelt key.

    A config file may define helper variables, so an unknown key is an error only if it resembles a valid one.
    """
    for key in config:
        if key in REPLACED_KEYS:
            raise InputError(f"dalab configs have no '{key}'. Use '{REPLACED_KEYS[key]}'.")
        if key in CONFIG_KEYS or key.startswith("_"):
            continue
        if similar_keys := difflib.get_close_matches(key, CONFIG_KEYS, n=1, cutoff=0.85):
            raise InputError(f"Unknown config key '{key}'. Did you mean '{similar_keys[0]}'?")
    if "optimizer" in config and config.optimizer != config.get("optim_wrapper", {}).get("optimizer"):
        raise InputError("The config's 'optimizer' has no effect. Use 'optim_wrapper.optimizer'.")
    check_choice(dict.fromkeys(LOG_LEVELS), config.get("log_level", "INFO"), "log_level")
    require_config_keys(config, *REQUIRED_KEYS)
    for section, valid_options in SECTION_OPTIONS.items():
        for option in config.get(section) or {}:
            check_choice(dict.fromkeys(valid_options), option, f"{section} option")


def require_config_keys(config: Config, *keys: str) -> None:
    """Raise `InputError` if one of `keys` is missing or empty."""
    for key in keys:
        if not config.get(key):
            raise InputError(f"The config has no '{key}'.")


def get_enabled_entries(config: Config | Mapping[str, Any], key: str) -> dict[str, Any]:
    """Return the entries of the dict `config[key]` that are not disabled with None."""
    return {name: value for name, value in (config.get(key) or {}).items() if value is not None}


def serialize_config(config: Config) -> dict[str, Any]:
    """Return the entries of `config` as JSON data, without its helper variables."""

    def serialize_value(value: object) -> str:
        if isinstance(value, type):
            return value.__name__
        if isinstance(value, Path):
            return str(value)
        raise InputError(f"The config holds {value!r}, but a run can store only JSON data.")

    entries = {key: value for key, value in config.to_dict().items() if key in CONFIG_KEYS}
    return json.loads(json.dumps(entries, default=serialize_value))
