"""The neighbouring frame and the flow that `PairStream` adds to each crop."""

import cv2
import numpy as np
import pytest

from dalab import InputError
from dalab.datasets import RoadScenes, prepare_datasets
from dalab.datasets.streams.temporal import PairStream
from dalab.video.flow import warp_by_flow
from tests.utils.clips import CLASSES, render_drive, write_frames
from tests.utils.streams import sample_crops

pytestmark = pytest.mark.slow


def build_pair_stream(directory, images, **options):
    dataset = RoadScenes(CLASSES, images=write_frames(directory, images), labelled=False)
    prepare_datasets([dataset])
    return PairStream(dataset, crop_size=(64, 96), **options)


def test_pairs_do_not_cross_cuts_and_flow_aligns_them(tmp_path):
    images = [image.copy() for seed in (0, 5) for image in render_drive(seed, 4)[0]]
    for index, image in enumerate(images):
        image[..., 2] = index
    batch = {
        key: value.numpy()
        for key, value in sample_crops(build_pair_stream(tmp_path, images, zoom=(1, 1.5)), 20).items()
    }
    frame_ids, neighbour_ids = (batch[key][:, 0, 0, 2].astype(int) for key in ("image", "neighbour"))
    assert (frame_ids // 4 == neighbour_ids // 4).all()
    assert set(neighbour_ids - frame_ids) == set(range(-3, 4))
    warped = np.stack(
        [
            warp_by_flow(neighbour, flow.astype(np.float32))
            for neighbour, flow in zip(batch["neighbour"], batch["flow"], strict=True)
        ]
    )
    valid_mask = batch["flow"][..., 2] > 0
    warped_error, unwarped_error = (
        cv2.absdiff(batch["image"], arrays)[valid_mask][:, :2].mean()
        for arrays in (warped, batch["neighbour"])
    )
    assert valid_mask.mean() > 0.6
    assert warped_error < 0.6 * unwarped_error


def test_unrelated_images_are_rejected(tmp_path):
    with pytest.raises(InputError, match="not consecutive frames"):
        build_pair_stream(tmp_path, [render_drive(seed, 1)[0][0] for seed in range(3)])
