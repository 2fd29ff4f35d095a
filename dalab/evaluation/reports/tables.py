"""The score table over several domains: in the terminal, as JSON and as CSV."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from ...io.classes import BUILT_IN_CLASS_SETS
from ...io.schemas.base import FORMAT_VERSION
from ..output_files import SCORE_COLUMN, write_csv_output, write_json_output
from ..road import ROAD_METRIC_NAMES
from ..scores import Scores
from ..unlabelled import UnlabelledStatistics

ScoreRows = dict[str, list[float | None]]  # for each row's name, one value for each domain

DISPLAY_NAMES = {
    "aAcc": "pixel accuracy",
    "mAcc": "mean accuracy",
    "fwIoU": "frequency-weighted IoU",
    "boundaryF": "boundary F-score",
    "TC": "temporal consistency",
    **{f"bev{name}": f"{name}, bird's-eye view" for name in ROAD_METRIC_NAMES},
}
# The protocols that exclude no class, such as mIoU19, and so equal mIoU.
ALL_CLASS_PROTOCOLS = {
    protocol
    for class_set in BUILT_IN_CLASS_SETS.values()
    for protocol, excluded_names in class_set.protocols.items()
    if not excluded_names
}


@dataclass
class Report:
    """The result of training or evaluation. `rich` prints it as a table.

    Attributes:
        domains: The scores in percent by domain name, all over the same classes.
        observations: The statistics on unlabelled frames, for a run that has no domain to score.
    """

    domains: dict[str, Scores]
    observations: UnlabelledStatistics | None = None

    def _build_class_rows(self) -> ScoreRows:
        columns = [scores["IoU"] for scores in self.domains.values()]
        class_names = columns[0] if columns else ()
        return {name: [ious[name] for ious in columns] for name in class_names}

    def _build_mean_rows(self) -> ScoreRows:
        columns = self.domains.values()
        names = dict.fromkeys(name for scores in columns for name in scores if name != "IoU")
        return {name: [scores.get(name) for scores in columns] for name in names}

    def __rich__(self) -> Table | UnlabelledStatistics:
        if self.observations:
            return self.observations
        table = Table(Column("IoU, %", no_wrap=True), box=box.SIMPLE_HEAD)
        for domain in self.domains:
            table.add_column(Text(domain), justify="right", overflow="fold")
        mean_rows = {DISPLAY_NAMES.get(name, name): row for name, row in self._build_mean_rows().items()}
        if not ALL_CLASS_PROTOCOLS.isdisjoint(mean_rows):
            mean_rows.pop("mIoU", None)
        for rows in (self._build_class_rows(), mean_rows):
            for name, values in rows.items():
                table.add_row(Text(name), *("-" if value is None else f"{value:.1f}" for value in values))
            table.add_section()
        return table

    def to_json(self) -> dict[str, Any]:
        """Return a `ScoresRecord` as stored, with the first domain's scores also at the top level."""
        first_scores = next(iter(self.domains.values()), {})
        return {"format": FORMAT_VERSION, **first_scores, "domains": self.domains}

    def write_json(self, path: str | Path) -> None:
        """Write `to_json()` to `path`, unless it holds something other than dalab's results."""
        write_json_output(path, self.to_json())

    def write_csv(self, path: str | Path) -> None:
        """Write a row for each score and a column for each domain, unless `path` holds something else."""
        named_rows = [*self._build_class_rows().items(), *self._build_mean_rows().items()]
        rows: list[list[Any]] = [[name, *values] for name, values in named_rows]
        write_csv_output(path, [[SCORE_COLUMN, *self.domains], *rows])
