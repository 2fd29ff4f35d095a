"""`dalab compare`."""

from collections.abc import Iterable
from pathlib import Path

from ..evaluation.reports.comparison import Comparison
from ..evaluation.reports.run_groups import group_runs


def compare(runs: str | Path | Iterable[str | Path], score: str = "mIoU") -> Comparison:
    """Compare finished runs. Runs whose configs differ only in the seed form one group.

    Args:
        runs: Run directories, or directories that contain them.
        score: The name of a mean in `metrics.json`, such as 'mIoU16'.

    Returns:
        The scores, training time and peak memory of each group.
    """
    locations = [runs] if isinstance(runs, str | Path) else runs
    return Comparison(score, group_runs([Path(location) for location in locations], score))
