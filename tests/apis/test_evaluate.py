"""`dalab test` without a config."""

import json

import pytest

import dalab
from dalab.datasets import scenes

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("scale", [None, (48, 24)])
def test_scores_equal_those_of_predict_and_score(trained_run_directory, synthetic_dataset, tmp_path, scale):
    images, labels = synthetic_dataset / "val/images", synthetic_dataset / "val/labels"
    dalab.predict(trained_run_directory, images, tmp_path, scale=scale)
    expected = dalab.score(tmp_path, labels, scenes.CLASSES).to_json()
    actual = dalab.evaluate(trained_run_directory, images, labels, scale=scale).to_json()
    assert actual["IoU"] == pytest.approx(expected["IoU"], abs=0.1)


def test_command_selects_its_form_by_the_argument_count(
    trained_run_directory, synthetic_dataset, tmp_path, run_cli
):
    arguments = [trained_run_directory, synthetic_dataset / "val/images", synthetic_dataset / "val/labels"]
    assert run_cli("test", *arguments, "--json", tmp_path / "scores.json")[0] == 0
    assert (
        json.loads((tmp_path / "scores.json").read_text())["mIoU"]
        == dalab.evaluate(*arguments).to_json()["mIoU"]
    )
    assert run_cli("test", *arguments, "--no-amp")[0] == 2
    assert run_cli("test", *arguments[:2], "--label-format", "own")[0] == 2
