"""Comparing groups of runs: as a table, a plot, JSON and CSV."""

import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.table import Column, Table
from rich.text import Text

from ...io.schemas.scores import ComparisonRecord
from ..output_files import (
    COMPARISON_FIRST_COLUMNS,
    COMPARISON_LAST_COLUMNS,
    CsvCell,
    write_csv_output,
    write_json_output,
    write_plot_output,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DOMAIN_COLUMNS = 3  # more do not fit a terminal, so each domain then gets a line instead


@dataclass(frozen=True)
class RunPlan:
    """The steps that a run of `fit` or `distill` trained, and the sides at which it predicts."""

    steps: int
    scale: list[int] | None

    def __str__(self) -> str:
        return f"{self.steps}, {'x'.join(map(str, self.scale)) if self.scale else 'full size'}"


@dataclass(frozen=True)
class RunGroup:
    """Runs whose configs differ only in the seed.

    Attributes:
        name: The group's row title.
        runs, seeds: Each run's directory and seed.
        scores: For each domain, each run's score in percent.
        seconds, peak_bytes: The mean training time and the maximum memory, or None if no run recorded them.
        hardware: The distinct devices that the runs trained on.
        plans: For runs of `fit` and `distill`, each run's plan, which depends on the machine's speed.
    """

    name: str
    runs: list[str]
    seeds: list[int]
    scores: dict[str, list[float]]
    seconds: float | None
    peak_bytes: int | None
    hardware: list[str]
    plans: list[RunPlan] = field(default_factory=list)

    def summary(self, domain: str) -> tuple[float | None, float | None]:
        """Return the mean and the sample standard deviation on `domain`, each None with too few runs."""
        scores = self.scores.get(domain, [])
        mean = statistics.mean(scores) if scores else None
        standard_deviation = statistics.stdev(scores) if len(scores) > 1 else None
        return mean, standard_deviation


def _format_summary(group: RunGroup, domain: str) -> str:
    return " ± ".join(f"{value:.1f}" for value in group.summary(domain) if value is not None)


@dataclass
class Comparison:
    """The result of `dalab.compare`. `rich` prints it as a table.

    The `write_*` methods refuse to replace a file that is not dalab's own output.

    Attributes:
        score: The name of the compared score, such as 'mIoU'.
        groups: One for each row.
    """

    score: str
    groups: list[RunGroup]

    @property
    def domains(self) -> list[str]:
        """The domain names of all groups, in order of first appearance."""
        return list(dict.fromkeys(domain for group in self.groups for domain in group.scores))

    def __rich__(self) -> Table:
        caption = f"Mean {self.score} ± standard deviation."
        devices = sorted({device for group in self.groups for device in group.hardware})
        if devices:
            caption += f" Trained on {'; '.join(devices)}"
        table = Table(
            Column("run", overflow="fold"), box=box.SIMPLE_HEAD, caption=Text(caption), caption_justify="left"
        )
        has_domain_columns = len(self.domains) <= MAX_DOMAIN_COLUMNS
        score_titles = self.domains if has_domain_columns else ["domain", self.score]
        has_plans = any(group.plans for group in self.groups)
        plan_titles = ["steps, scale"] if has_plans else []
        for title in ("seeds", *score_titles, *plan_titles, "minutes", "GB"):
            table.add_column(Text(title), justify="right", overflow="fold")
        for group in self.groups:
            if has_domain_columns:
                score_cells = [_format_summary(group, domain) for domain in self.domains]
            else:
                summaries = [_format_summary(group, domain) for domain in group.scores]
                score_cells = ["\n".join(group.scores), "\n".join(summaries)]
            minutes = "-" if group.seconds is None else f"{group.seconds / 60:.1f}"
            gigabytes = f"{group.peak_bytes / 1e9:.2f}" if group.peak_bytes else "-"
            plan_cells = ["\n".join(dict.fromkeys(map(str, group.plans)))] if has_plans else []
            cells = (group.name, str(len(group.runs)), *score_cells, *plan_cells, minutes, gigabytes)
            table.add_row(*(Text(cell or "-") for cell in cells))
        return table

    def write_json(self, path: str | Path) -> None:
        """Write every group's attributes, including each run's score."""
        write_json_output(path, ComparisonRecord(**asdict(self)).model_dump())

    def write_csv(self, path: str | Path) -> None:
        """Write a row for each group, with the mean and standard deviation on each domain."""
        score_titles = [f"{domain} {title}" for domain in self.domains for title in (self.score, "deviation")]
        rows: list[list[CsvCell]] = [[*COMPARISON_FIRST_COLUMNS, *score_titles, *COMPARISON_LAST_COLUMNS]]
        for group in self.groups:
            summaries = [value for domain in self.domains for value in group.summary(domain)]
            rows.append([group.name, len(group.runs), *summaries, group.seconds, group.peak_bytes])
        write_csv_output(path, rows)

    def _draw_domain_panel(self, axes: "Axes", domain: str) -> None:
        for row_index, group in enumerate(self.groups):
            scores = group.scores.get(domain)
            if scores:
                mean, standard_deviation = group.summary(domain)
                assert mean is not None
                axes.errorbar(mean, row_index, xerr=standard_deviation, fmt="D", color="tab:blue")
                axes.plot(scores, [row_index] * len(scores), ".", color="black", zorder=3)
        axes.set_title(f"{domain}, {self.score}", parse_math=False)
        axes.grid(alpha=0.3)

    def write_plot(self, path: str | Path) -> None:
        """Write a PNG, SVG or PDF with a panel for each domain, and panels of training time and memory."""
        from matplotlib.figure import Figure

        row_indices = range(len(self.groups))
        panel_count = len(self.domains) + 2
        figure = Figure((2.5 + 2.3 * panel_count, 1 + 0.3 * len(self.groups)), layout="constrained")
        *domain_axes, time_axes, memory_axes = figure.subplots(1, panel_count, sharey=True)
        for axes, domain in zip(domain_axes, self.domains, strict=True):
            self._draw_domain_panel(axes, domain)
        time_axes.barh(row_indices, [(group.seconds or 0) / 60 for group in self.groups], color="grey")
        time_axes.set_title("minutes")
        memory_axes.barh(row_indices, [(group.peak_bytes or 0) / 1e9 for group in self.groups], color="grey")
        memory_axes.set_title("peak GB")
        figure.axes[0].set_yticks(row_indices, [group.name for group in self.groups], parse_math=False)
        time_axes.invert_yaxis()
        write_plot_output(path, figure)
