"""`dalab compare`."""

import csv
import shutil
import statistics

import numpy as np
import pytest
from PIL import Image

import dalab
from dalab import InputError
from dalab.utils.console import result_console
from tests.utils.configs import build_tiny_config

pytestmark = pytest.mark.slow


def test_compare_groups_seeds_with_their_deviation(trained_run_directory, synthetic_dataset, tmp_path):
    config = build_tiny_config(synthetic_dataset, 2)
    reports = [
        dalab.train(config, tmp_path / f"=a$b$_seed{seed}", {"randomness.seed": seed}) for seed in range(2)
    ]
    scores = [report.domains["dusk"]["mIoU"] for report in reports]
    shutil.copytree(trained_run_directory, tmp_path / "longer")
    (tmp_path / "longer/usage.json").unlink()
    comparison = dalab.compare([tmp_path, tmp_path / "longer"])
    seed_group, longer_group = comparison.groups
    assert (seed_group.name, seed_group.seeds) == ("=a$b$", [0, 1])
    assert (longer_group.name, longer_group.seconds) == ("longer", None)
    assert seed_group.summary("dusk") == pytest.approx((sum(scores) / 2, abs(scores[0] - scores[1]) / 2**0.5))
    assert seed_group.seconds > 0
    assert seed_group.peak_bytes > 1e6
    with result_console.capture() as capture:
        result_console.print(comparison)
    assert f"{statistics.mean(scores):.1f} ± " in capture.get()
    comparison.write_csv(tmp_path / "table.csv")
    comparison.write_plot(tmp_path / "plot.png")
    assert list(csv.reader((tmp_path / "table.csv").read_text().splitlines()))[1][0] == "'=a$b$"
    assert np.asarray(Image.open(tmp_path / "plot.png")).std() > 10


def test_compare_separates_repeated_seeds_and_rejects_invalid_runs(trained_run_directory, tmp_path):
    copy = shutil.copytree(trained_run_directory, tmp_path / "copy")
    assert [len(group.runs) for group in dalab.compare([trained_run_directory, copy]).groups] == [1, 1]
    (copy / "metrics.json").unlink()
    for run, score_name, message in (
        (copy, "mIoU", "not finished"),
        (tmp_path / "missing", "mIoU", "not a run directory"),
        (trained_run_directory, "miou", "mIoU"),
    ):
        with pytest.raises(InputError, match=message):
            dalab.compare(run, score_name)
