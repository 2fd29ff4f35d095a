"""The labels that `dalab.pseudo_label` computes."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import dalab
import dalab_cli
from dalab.datasets import RoadScenes
from dalab.inference.predictor import Predictor
from dalab.io.classes import ClassSet, match_class_order
from dalab.labeling.fusion import Ensemble
from tests.utils.clips import CLASSES, read_all_images, render_drive, write_frames, write_video
from tests.utils.datasets import save_image
from tests.utils.label_sets import FRAME_COUNT, read_frame_list_column, write_keyframe_clip


def test_ensemble_matches_classes_by_name():
    classes = ClassSet(["sky", "road", "car"])
    logits = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    predictors = [
        SimpleNamespace(align_corners=False, predict_logits=lambda image: logits),
        SimpleNamespace(align_corners=False, predict_logits=lambda image: logits[:, [2, 0, 1]]),
    ]
    class_orders = [[0, 1, 2], match_class_order(classes, ClassSet(["Car", "sky", "road"]))]
    ensemble = Ensemble(predictors, class_orders, zooms=[1.0], flip=False)
    probabilities = ensemble.predict_probabilities(np.zeros((8, 8, 3), np.uint8), None)
    torch.testing.assert_close(probabilities, logits.softmax(1))
    assert match_class_order(classes, ClassSet(["sky", "road", "bus"])) is None


@pytest.mark.slow
def test_predictions_are_not_fused_across_a_scene_cut(trained_run_directory, tmp_path):
    second_images = render_drive(5, 4)[0]
    for name, images in (("both", render_drive(0, 4)[0] + second_images), ("second", second_images)):
        frames = write_frames(tmp_path / f"{name}_frames", images)
        dalab.pseudo_label(trained_run_directory, frames, tmp_path / name, dense=True)
    expected = read_all_images(tmp_path / "second/labels")
    assert np.array_equal(read_all_images(tmp_path / "both/labels")[4:], expected)
    assert read_frame_list_column(tmp_path / "both", "cut") == [True, False, False, False] * 2


@pytest.mark.slow
def test_truncated_video_keeps_the_readable_frames(trained_run_directory, tmp_path, monkeypatch):
    video = write_video(tmp_path / "c.mp4", render_drive(frame_count=30)[0], movflags="faststart")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    arguments = [trained_run_directory, video, "--fast", "--out", tmp_path / "out"]
    monkeypatch.setattr(sys, "argv", ["dalab", *map(str, arguments)])
    with pytest.raises(SystemExit, match=r"c\.mp4 from frame \d+ on") as exit_info:
        dalab_cli.main("pseudo-label")
    dataset = RoadScenes(CLASSES, images=tmp_path / "out/images", labels=tmp_path / "out/labels")
    assert len(dataset) > 5
    assert f"frame {len(dataset)} on" in str(exit_info.value)


@pytest.mark.slow
def test_pseudo_labels_without_fusion_match_predictions(trained_run_directory, tmp_path):
    video, _ = write_keyframe_clip(tmp_path)
    dalab.predict(trained_run_directory, video, tmp_path / "predicted")
    dalab.pseudo_label(trained_run_directory, video, tmp_path / "out", dense=True, radius=0)
    expected = read_all_images(tmp_path / "predicted/labels")
    assert (read_all_images(tmp_path / "out/labels") == expected).mean() > 0.98


@pytest.mark.slow
def test_flip_augmentation_is_equivariant(trained_run_directory, tmp_path):
    image = render_drive()[0][0]
    for name, view in (("original", image), ("flipped", image[:, ::-1])):
        source = save_image(tmp_path / f"{name}.png", np.ascontiguousarray(view))
        dalab.pseudo_label(
            trained_run_directory, source, tmp_path / name, dense=True, flip=True, zooms=(0.8, 1)
        )
    expected = read_all_images(tmp_path / "original/labels")
    assert (read_all_images(tmp_path / "flipped/labels")[..., ::-1] == expected).mean() > 0.995


@pytest.mark.slow
def test_fusion_reduces_noise_and_runs_the_model_on_keyframes_only(
    trained_run_directory, tmp_path, monkeypatch
):
    video, _ = write_keyframe_clip(tmp_path)
    images, labels = map(np.stack, render_drive(frame_count=FRAME_COUNT))
    predicted_indices = []

    def compute_noisy_logits(self, image):
        index = np.abs(images.astype(int) - image).mean((1, 2, 3)).argmin()
        predicted_indices.append(index)
        one_hot = torch.eye(len(CLASSES))[torch.tensor(labels[index]).long()].permute(2, 0, 1)[None]
        return 3 * one_hot + 1.5 * torch.randn(one_hot.shape)

    monkeypatch.setattr(Predictor, "predict_logits", compute_noisy_logits)
    error_rates = {}
    for name, options in {"single": {"radius": 0}, "fused": {}, "fast": {"every": 5}}.items():
        predicted_indices.clear()
        dalab.pseudo_label(
            trained_run_directory, video, tmp_path / name, dense=True, scale=(160, 96), **options
        )
        error_rates[name] = (read_all_images(tmp_path / name / "labels") != labels).mean()
    assert error_rates["fused"] < 0.3 * error_rates["single"]
    assert error_rates["fast"] < 0.6 * error_rates["single"]
    assert predicted_indices == [0, 5, 10]
