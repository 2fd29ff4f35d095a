"""Class-uniform sampling, in a stream and in an MMSegmentation dataset."""

import numpy as np
import pytest
import torch
from mmseg.registry import DATASETS

from dalab.datasets import Stream
from tests.utils.streams import build_dataset, sample_crops


@pytest.mark.parametrize("loader", ["stream", "mmseg"])
@pytest.mark.slow
def test_rare_class_frequency_matches_share(loader, tmp_path):
    labels = np.zeros((10, 40, 60), int)
    labels[:, :, 30:] = 2
    labels[7, 39, 0] = 17  # one pixel, in a corner
    dataset = build_dataset(tmp_path, labels)
    if loader == "stream":
        label_crops = sample_crops(
            Stream(dataset, (8, 8), sampler=dict(type="ClassUniformSampling", share=0.6)), 300
        )["label"]
    else:
        dataset_config = dict(
            type="RoadScenes", classes="cityscapes", images=tmp_path / "images", labels=tmp_path / "labels"
        )
        dataset_config["pipeline"] = [dict(type="RandomCrop", crop_size=8)]
        wrapped = DATASETS.build(dict(type="ClassUniformDataset", dataset=dataset_config, share=0.6))
        np.random.seed(0)  # noqa: NPY002
        label_crops = torch.tensor(np.stack([wrapped[i % 10]["gt_seg_map"] for i in range(600)]))
    assert (label_crops == 17).sum() / 600 == pytest.approx(0.6 / 3, abs=0.05)
