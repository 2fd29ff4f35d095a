"""The `context` dataset of `ClipStream`."""

import numpy as np
import pytest

from dalab import InputError
from dalab.datasets import RoadScenes, prepare_datasets
from dalab.datasets.streams import ClipStream
from tests.utils.clips import CLASSES, render_drive, write_frames
from tests.utils.datasets import save_image

pytestmark = pytest.mark.slow


def test_unused_context_frames_do_not_shift_the_cached_frames(tmp_path):
    images, _ = render_drive()
    clip_directory = write_frames(tmp_path / "clip", images)
    prepare_datasets([RoadScenes(CLASSES, images=clip_directory, labelled=False)])  # caches every frame
    save_image(tmp_path / "keyframes/000006.png", images[6])
    dataset = RoadScenes(CLASSES, images=tmp_path / "keyframes", labelled=False)
    prepare_datasets([dataset])
    stream = ClipStream(dataset, 2, dict(images=clip_directory), crop_size=(8, 8))
    assert np.array_equal(stream.load_frame(0, None)["past"], np.dstack(images[4:6]))
    with pytest.raises(InputError, match=r"context: .*Did you mean 'images'"):
        ClipStream(dataset, 2, dict(imags=clip_directory), crop_size=(8, 8))
