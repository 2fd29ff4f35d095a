"""`dalab test`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..engine.testing import evaluate_checkpoint
from ..evaluation import Report
from ..planning.stages import plan_stages
from ..runs.config import load_config
from ..utils.distributed import init_distributed


def test(
    config: str | Path | Config,
    checkpoint: str | Path,
    options: Mapping[str, Any] | None = None,
    submission: str | Path | None = None,
) -> Report:
    """Score a model on every domain of a config, or of a recipe's last stage.

    A domain without a `scale` is scored at the run's scale, which `predict` uses. `scale=None` is full size.

    Args:
        checkpoint: A run directory, a safetensors file from one, or an MMSegmentation checkpoint.
        options: Overrides of the config by dotted key.
        submission: Also predict Cityscapes' test split into this zip file, for the benchmark server.

    Returns:
        The scores of each domain, in percent.
    """
    config = load_config(config, options)
    init_distributed(config)
    if config.get("stages"):
        config = plan_stages(config, options or {})[-1].config
    return evaluate_checkpoint(config, Path(checkpoint), Path(submission) if submission else None)


test.__test__ = False  # type: ignore[attr-defined]  # keeps pytest from collecting it where it is imported
