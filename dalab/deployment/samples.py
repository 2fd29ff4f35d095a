"""The real frames on which an export is traced, calibrated and checked."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datasets import RoadScenes
from ..inference.loading import StoredModel
from ..io.clips import find_clips, sample_frames_evenly
from ..io.images import rescale_image
from ..runs.config import get_enabled_entries
from ..utils.errors import InputError, raise_errors

# The options that locate a stored dataset's files. Its other options are untrusted, and could build objects.
DATASET_LOCATION_OPTIONS = (
    "name",
    "split",
    "root",
    "images",
    "match",
    "exclude",
    "subset",
    "rest",
    "depth",
    "depth_format",
)


class InputSample(NamedTuple):
    """An (H, W, 3) uint8 RGB image at the model's scale, and its packed depth if it has any."""

    image: np.ndarray
    depth: np.ndarray | None = None


def load_input_samples(model: StoredModel, frames: str | Path | None, count: int) -> list[InputSample]:
    """Return up to `count` evenly spaced frames.

    Args:
        model: A run directory.
        frames: An image, a video or a directory of them. If None, the run's last stream is read.
        count: The maximum number of samples.
    """
    if not frames:
        return _load_stream_samples(model, count)
    errors: list[str] = []
    samples = [
        InputSample(rescale_image(frame.image, model.scale))
        for _, frame in sample_frames_evenly(find_clips(Path(frames)), count, errors)
    ]
    raise_errors(errors)
    return samples


def _load_stream_samples(model: StoredModel, count: int) -> list[InputSample]:
    streams = list(get_enabled_entries(model.config, "streams").values())
    try:
        if not streams:
            raise InputError("The run has no `streams`.")
        dataset_config = streams[-1]["dataset"]
        options = {key: dataset_config[key] for key in DATASET_LOCATION_OPTIONS if key in dataset_config}
        dataset = RoadScenes(model.classes, **options, scale=model.scale, labelled=False, hha=model.hha)
        indices = np.unique(np.linspace(0, len(dataset) - 1, count).astype(int))
        return [InputSample(maps["image"], maps.get("depth")) for maps in map(dataset.load, indices)]
    except InputError as error:
        raise InputError(
            f"The parity check cannot read the training frames of {model.location}. {error} "
            "Give other images as `frames`."
        ) from error
