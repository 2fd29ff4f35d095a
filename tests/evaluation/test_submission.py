"""The archive for the Cityscapes benchmark server."""

import zipfile

import numpy as np
import pytest
import torch
from PIL import Image

from dalab.datasets import RoadScenes
from dalab.evaluation.submission import write_submission
from tests.utils.cityscapes_scorer import compute_official_scores
from tests.utils.datasets import CITYSCAPES_ID, TRAIN_ID, render_scene, write_public_datasets


@pytest.mark.slow
def test_submission_has_label_ids_under_the_frame_names(tmp_path):
    root = write_public_datasets(tmp_path) / "cityscapes"
    dataset = RoadScenes("cityscapes", "cityscapes", "test", root, scale=(64, 32), labelled=False)
    labels = (torch.tensor(render_scene(seed, TRAIN_ID)[1]) for seed in range(4))
    with pytest.warns(UserWarning, match="needs 1525"):
        write_submission(lambda image, size, depth: next(labels).view(size), dataset, tmp_path / "test.zip")
    with zipfile.ZipFile(tmp_path / "test.zip") as archive:
        archive.extractall(tmp_path / "extracted")
    paths = sorted((tmp_path / "extracted").iterdir())
    assert [path.name for path in paths] == [f"ulm_{index:06d}_000019_leftImg8bit.png" for index in range(4)]
    assert Image.open(paths[2]).mode == "L"
    assert np.array_equal(Image.open(paths[2]), render_scene(2, CITYSCAPES_ID)[1])
    assert compute_official_scores(paths, sorted(root.glob("gtFine/test/*/*_labelIds.png")))[0] == 100
