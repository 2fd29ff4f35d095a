"""Replacing a run: the user's files and the old result survive, and no stale file does."""

import json
import shutil
from pathlib import Path

import pytest

import dalab
from dalab import InputError
from dalab.io.classes import ClassSet
from dalab.runs.config import serialize_config
from dalab.runs.run_output import RunOutput
from tests.utils.configs import build_tiny_config
from tests.utils.training import (
    assert_same_tensors,
    inject_failure,
    read_saved_step,
    read_visible_files,
    train_on_cpu,
)

pytestmark = pytest.mark.slow

RELEASED_RUNS = Path(__file__).parents[1] / "fixtures/release_0_1_0"
CLASSES = ClassSet(["road", "car"])
RUN_FILES = {
    "run.json",
    "checkpoint.safetensors",
    "model.safetensors",
    "metrics.json",
    "metrics.csv",
    "report.html",
    "usage.json",
    "history.jsonl",
    "pictures/step_000001.jpg",
}


@pytest.fixture
def run(trained_run_directory, tmp_path):
    return shutil.copytree(trained_run_directory, tmp_path / "old_run")


def write_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("user content")


@pytest.mark.parametrize("name", ["metrics.csv", "run.json", "model.safetensors", "pictures/step_000001.jpg"])
@pytest.mark.parametrize("arguments", [{}, dict(overwrite=True), dict(resume=True)])
def test_user_file_with_a_run_file_name_is_never_replaced(name, arguments, synthetic_dataset, tmp_path):
    write_files(tmp_path, name)
    with pytest.raises(InputError, match=f"{name} was not written by"):
        dalab.train(build_tiny_config(synthetic_dataset, 1), tmp_path, **arguments)
    assert read_visible_files(tmp_path) == {name: b"user content"}


def test_overwrite_keeps_an_mmseg_work_directory_and_user_files(synthetic_dataset, tmp_path):
    log_directory = "20240101_120000"
    names = [
        "last_checkpoint",
        "iter_1.pth",
        "config.json",
        "pictures/a.jpg",
        "stages/a/b.txt",
        "taught/a.png",
    ]
    names += [f"{log_directory}/{log_directory}.log", f"{log_directory}/vis_data/scalars.json"]
    write_files(tmp_path, *names)
    config = build_tiny_config(synthetic_dataset, 1)
    with pytest.raises(InputError, match="MMEngine"):
        dalab.train(config, tmp_path)
    for _ in range(2):
        dalab.train(config, tmp_path, overwrite=True)
    assert all((tmp_path / name).read_text() == "user content" for name in names)


def test_overwrite_leaves_no_stale_file(synthetic_dataset, tmp_path):
    run = tmp_path / "my_run"
    options = {"visualizer.vis_backends": [dict(type="TensorboardVisBackend")], "log_level": "ERROR"}
    dalab.train(build_tiny_config(synthetic_dataset, 3), run, options)
    dalab.train(build_tiny_config(synthetic_dataset, 1), run, overwrite=True)
    assert read_saved_step(run) == 1
    assert set(read_visible_files(run)) == RUN_FILES
    assert len(list(run.rglob("*.log"))) == 1
    assert len(list(run.rglob("*.safetensors"))) == 2
    assert json.loads((run / "run.json").read_text())["config"]["work_dir"] == str(run)
    assert "<title>my_run" in (run / "report.html").read_text(encoding="utf-8")
    dalab.train(build_tiny_config(synthetic_dataset, 2), run, resume=True)
    dalab.train(build_tiny_config(synthetic_dataset, 1), run, overwrite=True)
    assert set(read_visible_files(run)) == RUN_FILES


@pytest.mark.parametrize("name", ["metrics.csv", "pictures/step_000120.jpg"])
def test_edited_result_is_never_replaced(name, run, synthetic_dataset):
    write_files(run, name)
    expected_files = read_visible_files(run)
    with pytest.raises(InputError, match=f"{name} was edited"):
        dalab.train(build_tiny_config(synthetic_dataset, 1), run, overwrite=True)
    assert read_visible_files(run) == expected_files


def test_failed_replacement_keeps_its_load_from_run_which_still_resumes(run, synthetic_dataset):
    expected_files = read_visible_files(run)
    options = {"load_from": str(run), "optim_wrapper.optimizer.lr": 1e30}
    with pytest.raises(InputError, match="not finite"):
        dalab.train(build_tiny_config(synthetic_dataset, 20), run, options, overwrite=True)
    assert read_visible_files(run) == expected_files
    dalab.train(build_tiny_config(synthetic_dataset, 121), run, resume=True)
    assert read_saved_step(run) == 121


@pytest.mark.parametrize("argument", ["resume", "overwrite"])
def test_interrupted_replacement_resumes_or_restarts(argument, run, synthetic_dataset, tmp_path):
    options = {"load_from": str(run), "default_hooks.checkpoint.interval": 2}
    config = build_tiny_config(synthetic_dataset, 4, **options)
    train_on_cpu(config, tmp_path / "expected")
    with pytest.raises(KeyboardInterrupt):
        train_on_cpu(config, run, inject_failure("interrupt", 3), overwrite=True)
    assert read_saved_step(run) == 120
    # A resumed run is past the step of the failure, and a restarted one would not be.
    train_on_cpu(
        config, run, inject_failure("interrupt", 0) if argument == "resume" else {}, **{argument: True}
    )
    assert_same_tensors(run, tmp_path / "expected")


@pytest.mark.parametrize("name", ["finished_run", "unfinished_run", "fit_run"])
def test_run_of_release_0_1_0_is_replaced(name, synthetic_dataset, tmp_path):
    run = shutil.copytree(RELEASED_RUNS / name, tmp_path / name)
    write_files(run, "notes.txt")
    dalab.train(build_tiny_config(synthetic_dataset, 1), run, overwrite=True)
    assert set(read_visible_files(run)) == {*RUN_FILES, "notes.txt"}
    # The user may have edited the reports, the images and the config of `fit`, so they are backed up.
    editable_names = {"config.json", "metrics.json", "metrics.csv", "report.html", "pictures"}
    expected_names = editable_names & {path.name for path in (RELEASED_RUNS / name).iterdir()}
    assert {path.name for path in run.glob(".dalab/backup-*/*")} == expected_names


@pytest.mark.parametrize("resume", [False, True])
def test_unrecorded_report_is_backed_up(resume, run):
    shutil.rmtree(run / ".dalab")
    write_files(run, "report.html")
    with RunOutput(run, "train", CLASSES).open(resume, not resume, lambda run: None):
        pass
    assert (run / ".dalab/backup-1/report.html").read_text() == "user content"


def test_overwrite_keeps_the_config_that_it_trains(synthetic_dataset, tmp_path):
    run = shutil.copytree(RELEASED_RUNS / "fit_run", tmp_path / "run")
    content = json.dumps(serialize_config(build_tiny_config(synthetic_dataset, 1)))
    (run / "config.json").write_text(content)
    dalab.train(run / "config.json", run, overwrite=True)
    assert (run / "config.json").read_text() == content


def test_pseudo_labels_without_their_marker_are_backed_up(run):
    shutil.rmtree(run / ".dalab")
    description = json.loads((run / "run.json").read_text())
    description["config"]["planned_by"] = {"distill": {"student": "tiny"}}
    (run / "run.json").write_text(json.dumps(description))
    write_files(run, "taught/0/labels/000000.png")
    output = RunOutput(run, "distill", CLASSES, label_directories=["taught"])
    with output.open(False, True, lambda run: None):
        pass
    assert (run / ".dalab/backup-1/taught/0/labels/000000.png").exists()


def test_old_run_resumes_after_a_failed_replacement_with_other_data(run, synthetic_dataset):
    options = {
        f"streams.source.dataset.{key}": str(synthetic_dataset / "target" / key)
        for key in ("images", "labels")
    }
    config = build_tiny_config(synthetic_dataset, 120, **options)
    with pytest.raises(KeyboardInterrupt):
        train_on_cpu(config, run, inject_failure("interrupt", 0), overwrite=True)
    dalab.train(build_tiny_config(synthetic_dataset, 121), run, resume=True)
    assert read_saved_step(run) == 121
