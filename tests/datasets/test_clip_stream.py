"""The past frames that `ClipStream` loads with each labelled frame."""

import numpy as np
import pytest

from dalab.datasets import RoadScenes, prepare_datasets
from dalab.datasets.streams.temporal import ClipStream
from tests.utils.clips import CLASSES, render_drive, write_frames
from tests.utils.keyframe_datasets import write_keyframe_dataset

pytestmark = pytest.mark.slow


def build_clip_stream(keyframe_options, *arguments, **options):
    dataset = RoadScenes(CLASSES, **keyframe_options)
    prepare_datasets([dataset])
    return ClipStream(dataset, *arguments, **options)


def test_past_frames_are_in_order_and_from_the_same_clip(tmp_path):
    keyframe_options, context_options = write_keyframe_dataset(tmp_path)
    stream = build_clip_stream(keyframe_options, 2, context_options, crop_size=(128, 160), zoom=(0.4, 0.4))
    images = render_drive(5)[0]
    assert np.array_equal(stream.load_frame(4, None)["past"], np.dstack(images[2:4]))
    assert np.array_equal(stream.load_frame(3, None)["past"], np.dstack([images[0]] * 2))  # none from clip a
    batch = stream.get_batch((0,), 0)
    assert batch["past"].shape == (2, 128, 160, 6)
    assert (batch["past"][..., 3:].float() - batch["image"]).abs().mean() < 3


def test_context_frames_are_resized_to_the_labelled_frames(tmp_path):
    keyframe_options, context_options = write_keyframe_dataset(tmp_path)
    images = render_drive()[0]
    write_frames(tmp_path / "all/a", [image.repeat(2, 0).repeat(2, 1) for image in images])
    stream = build_clip_stream(keyframe_options, 1, context_options, crop_size=(64, 64))
    assert np.array_equal(stream.load_frame(1, None)["past"], images[3])
