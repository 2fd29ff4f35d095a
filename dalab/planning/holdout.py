"""Splitting labelled frames into training and validation frames, at a clip boundary."""

import re
import warnings
from collections.abc import Sequence

from ..datasets import RoadScenes
from ..datasets.validation import DatasetOptions
from ..io.classes import ClassSet
from ..utils.console import message_console
from ..utils.errors import InputError

MAX_HOLDOUT_RATIO = 0.5
MAX_SIZE_DEVIATION = 2  # the factor by which whole clips may differ from the requested frame count


def get_clip_name(frame_name: str) -> str:
    """Return `frame_name` without its final frame number."""
    return re.sub(r"\d+$", "", frame_name)


def find_split_index(frame_names: Sequence[str], ratio: float) -> int:
    """Return the index at which about `ratio` of the sorted `frame_names` remain.

    It is the nearest start of a clip, unless that changes the count by more than `MAX_SIZE_DEVIATION`.
    """
    frame_count = len(frame_names)
    requested_count = max(1, round(ratio * frame_count))
    clip_names = list(map(get_clip_name, frame_names))
    counts = [
        frame_count - index
        for index in range(1, frame_count)
        if clip_names[index] != clip_names[index - 1]
        and 1 / MAX_SIZE_DEVIATION <= (frame_count - index) / requested_count <= MAX_SIZE_DEVIATION
    ]
    return frame_count - min(counts, key=lambda count: abs(count - requested_count), default=requested_count)


def split_datasets(
    classes: ClassSet, datasets: Sequence[DatasetOptions], ratio: float
) -> tuple[list[DatasetOptions], list[DatasetOptions]]:
    """Return the `RoadScenes` options of the training and the held-out frames of each labelled dataset."""
    if not 0 < ratio <= MAX_HOLDOUT_RATIO:
        raise InputError(f"`holdout` is a fraction above 0 and at most {MAX_HOLDOUT_RATIO}, not {ratio}.")
    training, held_out = [], []
    for options in datasets:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the validation that follows repeats the warnings and errors
            names = [frame.name for frame in RoadScenes(classes, **options, faults=[]).frames]
        if len(names) < 2:
            raise InputError(f"`holdout` needs 2 labelled frames, but {options['images']} has {len(names)}.")
        index = find_split_index(names, ratio)
        message = f"Holding out {len(names) - index} frame(s) of {options['images']}, from {names[index]} on."
        if get_clip_name(names[index]) == get_clip_name(names[index - 1]):
            message += " If these continue a clip of training frames, the score will be optimistic."
        message_console.print(message)
        training.append({**options, "subset": {"stop": index}})
        held_out.append({**options, "subset": {"start": index}})
    return training, held_out
