"""The KITTI road dataset and its metrics."""

from pathlib import Path

import numpy as np
import pytest
import torch

import dalab
from dalab import InputError
from dalab.datasets import RoadScenes
from dalab.evaluation import RoadScores
from dalab.evaluation.road import (
    compute_road_histograms,
    compute_road_scores,
    project_bev_grid,
    read_road_homography,
)
from dalab.runs.config import load_config
from tests.utils.configs import build_small_student
from tests.utils.datasets import KITTI_CALIBRATION, TRAIN_ID, render_scene, save_image

REAL_SAMPLE_DIRECTORY = Path(__file__).parents[3] / "shared/data/kitti-road"


@pytest.fixture
def kitti_directory(tmp_path):
    """The `training` directory of a generated dataset, whose first two label pixels are void."""
    directory = tmp_path / "kitti_road/data_road/training"
    (directory / "calib").mkdir(parents=True)
    for index, category in enumerate(["um", "um", "umm", "uu", "uu"]):
        image, label = render_scene(index, TRAIN_ID, (128 - index, 64))
        colours = np.where(label[..., None] == 0, (255, 0, 255), (255, 0, 0)).astype(np.uint8)
        colours[0, :2] = [(0, 0, 0), (0, 0, 255)]
        save_image(directory / f"image_2/{category}_{index:06d}.png", image)
        save_image(directory / f"gt_image_2/{category}_road_{index:06d}.png", colours)
        save_image(directory / f"gt_image_2/um_lane_{index:06d}.png", np.zeros_like(colours))
        (directory / f"calib/{category}_{index:06d}.txt").write_text(KITTI_CALIBRATION)
    return directory


def compute_reference_scores(probability, label):
    """Return the image-view metrics by thresholding `probability` at each 8-bit level."""
    operating_points = []
    for threshold in np.arange(256) / 255:
        predicted_mask = probability >= threshold
        true_positives = predicted_mask[label == 1].sum()
        false_positives = predicted_mask[label == 0].sum()
        if true_positives + false_positives:
            precision = true_positives / (true_positives + false_positives)
            recall = true_positives / (label == 1).sum()
            operating_points.append(
                {
                    "MaxF": 2 / (1 / precision + 1 / recall),
                    "PRE": precision,
                    "REC": recall,
                    "FPR": false_positives / (label == 0).sum(),
                    "FNR": 1 - recall,
                }
            )
    interpolated_precisions = [
        max((point["PRE"] for point in operating_points if point["REC"] >= level / 10), default=0)
        for level in range(11)
    ]
    best_point = max(operating_points, key=lambda point: point["MaxF"])
    fractions = {**best_point, "AP": np.mean(interpolated_precisions)}
    return {name: 100 * fraction for name, fraction in fractions.items()}


def test_dataset_reads_road_labels_and_skips_lane_labels(kitti_directory):
    dataset = RoadScenes("kitti_road", "kitti_road", root=kitti_directory.parent)
    label = dataset.load(0)["label"]
    expected = render_scene(0, TRAIN_ID)[1] == 0
    assert len(dataset) == 5
    assert label[0, :2].tolist() == [255, 255]
    assert np.array_equal(label[1:], expected[1:])


def test_road_metrics_match_a_threshold_sweep(kitti_directory):
    generator = np.random.default_rng(0)
    image_path = kitti_directory / "image_2/um_000000.png"
    label = generator.choice([0, 1, 255], (64, 128), p=[0.6, 0.3, 0.1]).astype(np.uint8)
    probability = (np.where(label == 1, 0.3, 0) + 0.7 * generator.random(label.shape)).astype(np.float32)
    expected = compute_reference_scores(probability, label)
    scores = compute_road_scores(compute_road_histograms(probability, label, 1, image_path))
    assert {name: scores[name] for name in expected} == pytest.approx(expected)

    metric = RoadScores()
    metric.dataset_meta = dict(classes=["background", "road"])
    sample = dict(
        seg_logits=dict(data=torch.tensor(np.log([1 - probability, probability]))),
        gt_sem_seg=dict(data=torch.tensor(label)[None]),
        img_path=image_path,
    )
    metric.process({}, [sample])
    assert metric.evaluate(1) == pytest.approx(scores, abs=0.05)


def test_bev_weights_pixels_by_their_ground_area(kitti_directory):
    rows, _ = project_bev_grid(read_road_homography(kitti_directory / "image_2/um_000000.png"), (64, 128))
    assert (rows.min(), rows.max()) == (int(32 + 150 / 46) - 1, int(32 + 150 / 6.025) - 1)
    # Rows above 32 + 150 / 30 lie beyond 30 m: 16 m by 20 m, in cells of 5 cm.
    assert (rows < 36).sum() == 320 * 400


@pytest.mark.slow
def test_config_reports_road_metrics_and_validates_before_training(kitti_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("DALAB_DATA", str(tmp_path))
    options = {"train_cfg.max_iters": 50, "streams.source.crop_size": (64, 96), "visualizer.vis_backends": []}
    config = load_config("kitti/road_swiftnet_r18.py", options)
    config.model = build_small_student("tiny")
    config.param_scheduler = []
    config.optim_wrapper.optimizer.lr = 1e-3
    scores = dalab.train(config, tmp_path / "run").domains["held_out"]
    assert scores["MaxF"] > 80
    assert 0 < scores["bevMaxF"] != scores["MaxF"]
    with pytest.raises(InputError, match="'background' and 'road'"):
        dalab.train(config, tmp_path / "rejected", {"classes": "cityscapes"})
    for path in (kitti_directory / "calib").iterdir():
        path.write_text("P2: 1 2 3")
    with pytest.raises(InputError, match="calibration"):
        dalab.train(config, tmp_path / "rejected")


@pytest.mark.skipif(not REAL_SAMPLE_DIRECTORY.exists(), reason="needs the KITTI sample")
def test_real_road_has_a_plausible_width_in_bev():
    dataset = RoadScenes("kitti_road", "kitti_road", root=REAL_SAMPLE_DIRECTORY)
    label = dataset.load(0)["label"]
    bev_label = label[project_bev_grid(read_road_homography(dataset.frames[0].image), label.shape)]
    mean_width_metres = (bev_label == 1).sum() * 0.05**2 / 40
    assert 3 < mean_width_metres < 10
