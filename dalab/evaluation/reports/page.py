"""A run's report: one self-contained HTML page without scripts."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...io.classes import ClassSet
from ...utils.files import write_atomically
from ..scores import Scores, get_mean_scores
from ..unlabelled import UnlabelledStatistics
from .gallery import GallerySample

MAX_CURVE_POINTS = 400
CURVE_WIDTH = 100  # in the units of the template's SVG viewBox
CURVE_HEIGHT = 50


@dataclass(frozen=True)
class DomainResult:
    """A domain's scores, its (C, C + 1) confusion matrix, and its example frames by section heading."""

    scores: Scores
    confusion: np.ndarray
    frames: Mapping[str, list[GallerySample]]


@dataclass(frozen=True)
class _Curve:
    """One logged value over the training steps. `points` is the attribute of an SVG polyline."""

    points: str
    first_step: float
    last_step: float
    min_value: float
    max_value: float
    last_value: float


def _build_curve(values_by_step: Mapping[float, float]) -> _Curve:
    points = np.array(sorted(values_by_step.items()))
    minima = points.min(0)
    maxima = points.max(0)
    points = points[np.unique(np.linspace(0, len(points) - 1, MAX_CURVE_POINTS).astype(int))]
    normalised_points = (points - minima) / np.maximum(maxima - minima, 1e-12)
    return _Curve(
        points=" ".join(f"{CURVE_WIDTH * x:.1f},{CURVE_HEIGHT * (1 - y):.1f}" for x, y in normalised_points),
        first_step=minima[0],
        last_step=maxima[0],
        min_value=minima[1],
        max_value=maxima[1],
        last_value=points[-1, 1],
    )


def _build_curves(history: Iterable[Mapping[str, float]]) -> dict[str, _Curve]:
    """Return the curve of each value that was logged at two or more steps, by name."""
    series: dict[str, dict[float, float]] = defaultdict(dict)
    for record in history:
        for name in record.keys() - {"step"}:
            series[name][record["step"]] = record[name]
    return {name: _build_curve(values) for name, values in sorted(series.items()) if len(values) > 1}


def _compute_row_percentages(confusion: np.ndarray) -> np.ndarray:
    """Return the (C, C) row-normalised confusion matrix in percent, without the column for ignore."""
    percentages = 100 * confusion / np.maximum(confusion.sum(1, keepdims=True), 1)
    return percentages[:, :-1]


def write_html_report(
    path: Path,
    summary: str,
    classes: ClassSet,
    history: Iterable[Mapping[str, float]],
    domains: Mapping[str, DomainResult],
    observations: UnlabelledStatistics | None,
) -> None:
    """Write the report of a run.

    Args:
        path: The HTML file. The name of its directory is the page's title.
        summary: A sentence about the training.
        classes: The model's classes.
        history: The logged records, each with a `step`.
        domains: The results by domain name.
        observations: The statistics to show if there is no domain.
    """
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    environment.filters.update(
        base64=lambda jpeg: base64.b64encode(jpeg).decode(),
        mean_scores=get_mean_scores,
        row_percentages=_compute_row_percentages,
    )
    html = environment.get_template("page.html").render(
        title=path.resolve().parent.name,
        summary=summary,
        classes=classes,
        curves=_build_curves(history),
        domains=domains,
        unlabelled_statistics=observations,
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="replace")
