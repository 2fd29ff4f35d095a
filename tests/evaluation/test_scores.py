"""IoU and accuracy scores, against hand calculations and the official Cityscapes scorer."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dalab
from dalab.evaluation import compute_scores
from dalab.io.class_loading import load_classes
from dalab.io.classes import CITYSCAPES
from dalab.io.label_formats import CITYSCAPES_IDS
from tests.utils.cityscapes_scorer import compute_official_scores
from tests.utils.datasets import save_image

REAL_LABEL_DIRECTORY = Path(os.environ.get("DALAB_DATA", "data"), "cityscapes/gtFine/val")


def assert_scores_match_official_scorer(label_directory, output_directory):
    """Score shifted copies of the labels with both implementations."""
    label_paths = sorted(label_directory.rglob("*.png"))
    label_ids = np.array(CITYSCAPES_IDS, np.uint8)
    class_indices = np.zeros(256, np.uint8)
    class_indices[label_ids] = range(19)
    for path in label_paths:
        prediction = np.roll(class_indices[np.asarray(Image.open(path))], (3, 5), (0, 1))
        save_image(
            output_directory / "dalab" / path.name.replace("gtFine_labelIds", "leftImg8bit"), prediction
        )
        save_image(output_directory / "official" / path.name, label_ids[prediction])
    prediction_paths = [output_directory / "official" / path.name for path in label_paths]
    expected_miou, expected_ious = compute_official_scores(prediction_paths, label_paths)
    (scores,) = dalab.score(output_directory / "dalab", label_directory, "cityscapes").domains.values()
    assert 5 < expected_miou < 95
    assert scores["mIoU"] == scores["mIoU19"] == pytest.approx(expected_miou, abs=1e-9)
    actual_ious = {name: np.nan if iou is None else iou for name, iou in scores["IoU"].items()}
    assert actual_ious == pytest.approx(expected_ious, abs=1e-9, nan_ok=True)


def test_scores_match_official_scorer_on_random_labels(tmp_path):
    for seed in range(3):
        blocks = np.random.default_rng(seed).integers(31, size=(4, 6), dtype=np.uint8)
        save_image(tmp_path / f"val/ulm/ulm_{seed}_gtFine_labelIds.png", blocks.repeat(12, 0).repeat(12, 1))
    assert_scores_match_official_scorer(tmp_path / "val", tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not REAL_LABEL_DIRECTORY.is_dir(), reason="needs Cityscapes in DALAB_DATA")
def test_scores_match_official_scorer_on_real_labels(tmp_path):
    for path in sorted(REAL_LABEL_DIRECTORY.rglob("*_labelIds.png"))[:8]:
        save_image(tmp_path / "val" / path.name, np.asarray(Image.open(path)))
    assert_scores_match_official_scorer(tmp_path / "val", tmp_path)


def test_scores_match_hand_calculation():
    # Class a: 6 true positives, 1 predicted as b, 1 as ignore. Class b: 2 true positives. Class c is absent.
    scores = compute_scores(np.array([[6, 1, 0, 1], [0, 2, 0, 0], [0, 0, 0, 0]]), load_classes(list("abc")))
    assert scores.pop("IoU") == {"a": 75, "b": pytest.approx(200 / 3), "c": None}
    expected = {"mIoU": (75 + 200 / 3) / 2, "aAcc": 80, "mAcc": 87.5, "fwIoU": 60 + 40 / 3}
    assert scores == pytest.approx(expected)


@pytest.mark.parametrize(
    ("protocol", "excluded_indices"),
    [("mIoU19", []), ("mIoU16", [9, 14, 16]), ("mIoU13", [3, 4, 5, 9, 14, 16])],
)
def test_protocol_averages_only_its_classes(protocol, excluded_indices):
    confusion = np.eye(19, 20, dtype=int)
    confusion[:, 19] = range(19)  # class i has an IoU of 1 / (i + 1)
    expected = np.mean(100 / (np.delete(np.arange(19), excluded_indices) + 1))
    assert compute_scores(confusion, CITYSCAPES)[protocol] == pytest.approx(expected)
