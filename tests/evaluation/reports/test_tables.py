"""The score table in the terminal, as JSON and as CSV."""

import csv
import json

import numpy as np
from rich.console import Console

from dalab.evaluation import Report, compute_scores
from dalab.evaluation.scores import get_mean_scores
from dalab.io.class_loading import load_classes
from dalab.io.classes import CITYSCAPES
from dalab.io.schemas.scores import read_scores


def render_report(report):
    console = Console()
    with console.capture() as capture:
        console.print(report)
    return capture.get()


def test_names_are_not_interpreted_as_formulas_or_markup(tmp_path):
    scores = compute_scores(np.array([[3, 1, 0], [0, 0, 0]]), load_classes(["=SUM(A1)", "[bold]car[/x]"]))
    report = Report({"@day": scores, "night": scores})
    report.write_csv(tmp_path / "scores.csv")
    report.write_json(tmp_path / "scores.json")
    rows = list(csv.reader((tmp_path / "scores.csv").read_text().splitlines()))
    assert rows[:2] == [["score", "'@day", "night"], ["'=SUM(A1)", "75.0000", "75.0000"]]
    stored = json.loads((tmp_path / "scores.json").read_text())
    assert stored["mIoU"] == stored["domains"]["night"]["mIoU"] == 37.5
    assert read_scores(tmp_path / "scores.json").domains["@day"].get_mean_scores() == get_mean_scores(scores)
    assert "[bold]car[/x]" in render_report(report)
    assert "37.5" in render_report(report)


def test_table_omits_miou_only_if_a_protocol_equals_it():
    scores = compute_scores(np.eye(19, 20, dtype=int), CITYSCAPES)
    assert "mIoU" not in render_report(Report({"val": scores})).split()
    del scores["mIoU19"]
    assert "mIoU" in render_report(Report({"val": scores})).split()
