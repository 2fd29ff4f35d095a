"""Inputs that `dalab.score` rejects."""

import numpy as np
import pytest

import dalab
from dalab import InputError
from tests.utils.datasets import save_image


def test_score_refuses_what_would_give_a_wrong_figure(tmp_path):
    for name in ("labels/a.png", "labels/b.png", "predicted/a.png"):
        save_image(tmp_path / name, np.zeros((4, 4), np.uint8))
    with pytest.raises(InputError, match=r"b\.png has no prediction"):
        dalab.score(tmp_path / "predicted", tmp_path / "labels", "camvid")
    save_image(tmp_path / "predicted/b.png", np.zeros((4, 5), np.uint8))
    with pytest.raises(InputError, match=r"b\.png is 5x4"):
        dalab.score(tmp_path / "predicted", tmp_path / "labels", "camvid")
    save_image(tmp_path / "predicted/b.png", np.full((4, 4), 255, np.uint8))
    assert dalab.score(tmp_path / "predicted", tmp_path / "labels", "camvid").to_json()["mIoU"] == 50


def test_score_does_not_pair_frames_of_different_clips(tmp_path):
    for name in ("labels/a/0.png", "predicted/b/0.png"):
        save_image(tmp_path / name, np.zeros((4, 4), np.uint8))
    with pytest.raises(InputError, match="No file"):
        dalab.score(tmp_path / "predicted", tmp_path / "labels", "camvid")
