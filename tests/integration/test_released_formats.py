"""Files written by release 0.1.0 still open, give the same predictions, and resume.

The fixtures are never regenerated: see `tests/fixtures/release_0_1_0/README.md`.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from mmseg.registry import DATASETS
from PIL import Image
from safetensors.numpy import load_file

import dalab

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures/release_0_1_0"
CLASSES = ["road", "sidewalk", "building", "pole", "vegetation", "sky", "person", "car"]
# Git stores no modification times, and the label sets' input fingerprint includes them.
RELEASED_MTIME = 1_700_000_000
INTERRUPTED_STEP, FINAL_STEP = 195, 200
# Rounding differs between CPUs, and a GPU computes float32 convolutions in TF32.
MIN_PIXEL_AGREEMENT, SCORE_TOLERANCE = 0.99, 0.5
VALIDATION_IMAGES, VALIDATION_LABELS = "moved/validation/images", "moved/validation/labels"
TARGET_IMAGES = "moved/target/images"
DATA_OPTIONS = {
    "streams.source.dataset.images": "moved/source/images",
    "streams.source.dataset.labels": "moved/source/labels",
    "streams.target.dataset.images": TARGET_IMAGES,
    "domains.validation.images": VALIDATION_IMAGES,
    "domains.validation.labels": VALIDATION_LABELS,
}


@pytest.fixture(autouse=True)
def _enter_fixture_copy(tmp_path, monkeypatch):
    """Run in a copy of the fixtures in which no data path recorded by a run exists."""
    directory = shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "release")
    (directory / "data").rename(directory / "moved")
    (directory / "encoder").rename(directory / "moved/encoder")
    for path in directory.rglob("*"):
        os.utime(path, (RELEASED_MTIME, RELEASED_MTIME))
    monkeypatch.chdir(directory)


@pytest.fixture
def trained_steps(monkeypatch):
    """The zero-based index of each training step that the test runs."""
    indices, train_step = [], dalab.learning.Learner.train_step

    def record_step(learner, *args, **kwargs):
        indices.append(int(learner.steps_done))
        return train_step(learner, *args, **kwargs)

    monkeypatch.setattr(dalab.learning.Learner, "train_step", record_step)
    return indices


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines() if line]


def read_labels(directory):
    labels = {path.name: np.array(Image.open(path)) for path in sorted(Path(directory).rglob("*.png"))}
    assert labels, f"{directory} contains no PNG file"
    return labels


def assert_labels_match(actual, expected_directory, min_agreement=MIN_PIXEL_AGREEMENT):
    expected = read_labels(FIXTURE_DIRECTORY / expected_directory)
    assert actual.keys() == expected.keys()
    for name, label in expected.items():
        assert actual[name].shape == label.shape
        assert (actual[name] == label).mean() >= min_agreement, name


def assert_scores_match(report, expected_file, tolerance=SCORE_TOLERANCE):
    actual, expected = report.to_json(), read_json(FIXTURE_DIRECTORY / expected_file)
    assert actual["domains"].keys() == expected["domains"].keys()
    assert list(actual["IoU"]) == list(expected["IoU"])
    for name in ("mIoU", "aAcc", "mAcc", "fwIoU"):
        assert actual[name] == pytest.approx(expected[name], abs=tolerance), name


MODEL_CASES = [
    ("finished_run", {}, "predictions/labels"),
    ("unfinished_run", {}, "expected/unfinished_run"),
    ("fit_run", {}, "expected/fit_run"),
    ("model.onnx", {"runtime": "onnxruntime"}, "predictions/labels"),
]


@pytest.mark.parametrize(("location", "options", "expected_directory"), MODEL_CASES)
def test_model_gives_the_released_predictions(location, options, expected_directory):
    model = dalab.load(location, **options)
    assert list(model.classes.names) == CLASSES
    labels = {path.name: model.predict(path) for path in Path(VALIDATION_IMAGES).iterdir()}
    assert_labels_match(labels, expected_directory)

    dalab.predict(location, VALIDATION_IMAGES, "output", **options)
    assert_labels_match(read_labels("output/labels"), expected_directory)


@pytest.mark.parametrize(
    "checkpoint", ["finished_run", "finished_run/model.safetensors", "finished_run/checkpoint.safetensors"]
)
def test_weights_give_the_released_scores(checkpoint):
    assert_scores_match(dalab.test("dacs.json", checkpoint, DATA_OPTIONS), "finished_run/metrics.json")


def test_unfinished_run_resumes_with_moved_data(trained_steps):
    history = read_json_lines("unfinished_run/history.jsonl")
    dalab.train("dacs.json", "unfinished_run", DATA_OPTIONS, resume=True)

    assert trained_steps == list(range(INTERRUPTED_STEP, FINAL_STEP))
    assert read_json_lines("unfinished_run/history.jsonl")[: len(history)] == history
    checkpoint = load_file("unfinished_run/checkpoint.safetensors")
    optimizer_steps = {int(value) for key, value in checkpoint.items() if key.endswith(":step")}
    assert optimizer_steps == {FINAL_STEP}  # the optimizer state was restored, not reset
    assert Path("unfinished_run/metrics.json").is_file()
    # `finished_run` is the same config without the interruption. A GPU draws other random numbers.
    dalab.predict("unfinished_run", VALIDATION_IMAGES, "output")
    assert_labels_match(read_labels("output/labels"), "predictions/labels", min_agreement=0.85)


def test_finished_run_resumes_with_more_steps(trained_steps):
    options = {**DATA_OPTIONS, "train_cfg.max_iters": FINAL_STEP + 2}
    dalab.train("dacs.json", "finished_run", options, resume=True)
    assert trained_steps == [FINAL_STEP, FINAL_STEP + 1]


def test_finished_run_is_not_replaced_without_overwrite():
    with pytest.raises(dalab.InputError):
        dalab.train("dacs.json", "finished_run", DATA_OPTIONS)
    weights = "finished_run/model.safetensors"
    assert Path(weights).read_bytes() == (FIXTURE_DIRECTORY / weights).read_bytes()


def test_fit_config_trains_with_moved_data_and_encoder(trained_steps):
    options = {
        key.replace(".source.", ".labelled.").replace(".target.", ".unlabelled."): path
        for key, path in DATA_OPTIONS.items()
    }
    options.update({"model.backbone.pretrained": "moved/encoder", "train_cfg.max_iters": 2})
    dalab.train("fit_run/config.json", "output", options)
    assert trained_steps == [0, 1]
    assert load_file("output/model.safetensors").keys() == load_file("fit_run/model.safetensors").keys()


def test_compare_reads_the_released_runs():
    names = ["finished_run", "fit_run"]
    groups = {group.name: group for group in dalab.compare(names).groups}
    assert sorted(groups) == names
    for name, group in groups.items():
        assert group.scores == {"validation": [pytest.approx(read_json(f"{name}/metrics.json")["mIoU"])]}
        assert group.seconds == pytest.approx(read_json(f"{name}/usage.json")["seconds"])


def test_released_predictions_give_the_released_score_file():
    report = dalab.score("predictions/labels", VALIDATION_LABELS, CLASSES)
    assert_scores_match(report, "scores.json", tolerance=1e-6)
    report.write_json("output.json")
    actual, expected = read_json("output.json"), read_json("scores.json")
    assert actual.keys() >= expected.keys()
    assert actual["IoU"] == pytest.approx(expected["IoU"])


def test_unfinished_label_set_resumes_with_moved_data():
    assert not read_json("unfinished_label_set/manifest.json")["complete"]
    existing_images = sorted(Path("unfinished_label_set/images").rglob("*.jpg"))
    assert len(existing_images) == len(read_json_lines("unfinished_label_set/frames.jsonl")) == 2

    dalab.pseudo_label("finished_run", TARGET_IMAGES, "unfinished_label_set", radius=1)

    manifest = read_json("unfinished_label_set/manifest.json")
    assert (manifest["complete"], manifest["frames"]) == (True, 4)
    assert all(path.stat().st_mtime == RELEASED_MTIME for path in existing_images)  # not written again
    # Confidence thresholds are 8-bit, so rounding can move one by a level, and all pixels at that level.
    labels = read_labels("unfinished_label_set/labels")
    assert_labels_match(labels, "finished_label_set/labels", min_agreement=0.95)


def test_finished_label_set_is_unchanged_by_repeating_its_command():
    dalab.pseudo_label("finished_run", TARGET_IMAGES, "finished_label_set", radius=1)
    labels = read_labels("finished_label_set/labels")
    assert_labels_match(labels, "finished_label_set/labels", min_agreement=1)


def test_label_set_trains_and_scores(trained_steps):
    options = {
        **DATA_OPTIONS,
        "classes": "finished_label_set",
        "streams.source.dataset.images": "finished_label_set/images",
        "streams.source.dataset.labels": "finished_label_set/labels",
        "train_cfg.max_iters": 2,
    }
    report = dalab.train("dacs.json", "output", options)
    assert trained_steps == [0, 1]
    assert list(report.to_json()["IoU"]) == CLASSES

    dalab.pseudo_label("finished_run", TARGET_IMAGES, "dense", radius=1, dense=True, overlay=False)
    scores = dalab.score("dense/labels", "finished_label_set/labels", "finished_label_set").to_json()
    assert scores["aAcc"] >= 100 * MIN_PIXEL_AGREEMENT


def test_depth_map_loads_with_the_released_values():
    options = {"images": "moved/stereo/left", "labelled": False, "depth": "depth_output/depth"}
    dataset = DATASETS.build({"type": "RoadScenes", "classes": CLASSES, **options})
    inverse_depth = np.squeeze(dataset[0]["gt_depth_map"])
    np.testing.assert_allclose(inverse_depth, np.load("expected/inverse_depth.npy"), rtol=1e-3, atol=1e-5)
    # The pair has disparities of 10 pixels on a square and 4 elsewhere, at focal_baseline=80.
    assert np.median(inverse_depth[12:20, 34:46]) == pytest.approx(10 / 80, rel=0.05)
    assert np.median(inverse_depth[:4, 10:]) == pytest.approx(4 / 80, rel=0.05)
