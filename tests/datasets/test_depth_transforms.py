"""Spatial augmentation of depth, in streams and in MMSegmentation pipelines."""

import numpy as np
import pytest
import torch
from mmengine.dataset import Compose

from dalab import InputError
from dalab.datasets import RoadScenes, Stream, prepare_datasets
from dalab.io.depth import write_depth
from dalab.ops.depth import unpack_depth
from tests.utils.clips import CLASSES
from tests.utils.datasets import save_image


@pytest.fixture
def frame_directories(tmp_path):
    """A frame whose label is a function of its depth."""
    label = np.random.default_rng(0).integers(8, size=(8, 16), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    save_image(tmp_path / "images/a.png", np.dstack([30 * label] * 3))
    save_image(tmp_path / "labels/a.png", label)
    write_depth(tmp_path / "depth/a.png", (label + 1) / 32)
    return {kind: str(tmp_path / kind) for kind in ("images", "labels", "depth")}


@pytest.mark.parametrize("hha", [False, True])
def test_stream_keeps_depth_aligned_with_label(hha, frame_directories):
    dataset = RoadScenes(CLASSES, **frame_directories, scale=(100, 50), hha=hha)
    prepare_datasets([dataset])
    batch = Stream(dataset, (56, 56), 12, zoom=(0.6, 2)).get_batch((0,), 0)
    depth = unpack_depth(batch["depth"])
    valid_mask = batch["label"] != 255
    assert (
        depth.shape[1] == 2 + 3 * hha and not valid_mask.all() and torch.equal(depth[:, 1].bool(), valid_mask)
    )
    assert torch.equal(depth[:, 0], (batch["label"] + 1) / 32)  # on padding, 255 + 1 wraps to 0


@pytest.mark.parametrize("hha", [False, True])
def test_mmseg_transforms_keep_depth_aligned_and_unscaled(hha, frame_directories):
    pipeline = [
        dict(type="LoadImageFromFile"),
        dict(type="LoadAnnotations"),
        dict(type="LoadDepth", folder=frame_directories["depth"], hha=hha),
        dict(type="RandomResize", scale=(128, 64), ratio_range=(0.7, 2.0), keep_ratio=True),
        dict(type="RandomCrop", crop_size=(48, 48)),
        dict(type="RandomFlip", prob=0.5),
        dict(type="RandomRotate", prob=0.5, degree=20),
        dict(type="PhotoMetricDistortion"),
        dict(type="PackRGBDInputs"),
    ]
    paths = dict(
        img_path=frame_directories["images"] + "/a.png", seg_map_path=frame_directories["labels"] + "/a.png"
    )
    for _ in range(8):
        sample = Compose(pipeline)(dict(paths, seg_fields=[], reduce_zero_label=False))
        label = sample["data_samples"].gt_sem_seg.data[0]
        inputs = sample["inputs"]
        assert ((inputs[3] == (label + 1) % 256 / 32) & (inputs[4] == (label != 255))).float().mean() > 0.99
    with pytest.raises(InputError, match="but not of its depth"):
        Compose([*pipeline[:3], dict(type="Pad", size=(200, 200)), pipeline[-1]])(
            dict(paths, seg_fields=[], reduce_zero_label=False)
        )
