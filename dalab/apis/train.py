"""`dalab train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..engine.runner import run_training
from ..evaluation import Report
from ..planning.recipes import run_recipe
from ..runs.config import load_config
from ..runs.usage import reset_peak_memory
from ..utils.distributed import init_distributed
from .pseudo_label import pseudo_label


def train(
    config: str | Path | Config,
    work_dir: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Report:
    """Train a config, or all stages of a recipe.

    Args:
        config: A config file, a shipped config such as 'gta5/dacs_r18.py', or a `Config`.
        work_dir: The run directory; by default the config's, or `work_dirs/<its directory>/<its name>`.
        options: Overrides by dotted key, such as `{'randomness.seed': 1}`.
        resume: Continue the run in `work_dir`, or start one if there is none.
        overwrite: Replace the run in `work_dir`, once the new one has finished.

    Returns:
        The scores of the last step on the config's domains.
    """
    options = options or {}
    arguments = {"work_dir": work_dir and str(work_dir), "resume": resume, "overwrite": overwrite}
    config = load_config(config, {**options, **{key: value for key, value in arguments.items() if value}})
    init_distributed(config)
    if not config.get("work_dir") and config.filename:
        config_path = Path(config.filename).resolve()
        config.work_dir = str(Path("work_dirs", config_path.parent.name, config_path.stem))
    if config.get("stages"):
        return run_recipe(config, options, pseudo_label)
    reset_peak_memory()
    return run_training(config)
