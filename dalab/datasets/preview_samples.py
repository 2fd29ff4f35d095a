"""Choosing the frames that `dalab check` previews."""

from collections.abc import Iterator

import numpy as np

from .road_scenes import RoadScenes

SAMPLE_COUNT = 4


def load_preview_samples(dataset: RoadScenes) -> Iterator[tuple[str, np.ndarray, np.ndarray | None]]:
    """Yield the name, image and label of a few valid frames, which together show the most classes."""
    statistics = dataset.scan()
    valid_indices = list(statistics.frames)
    shown_classes = statistics.pixel_counts[:, :-1] > 0
    rows: list[int] = []
    while len(rows) < SAMPLE_COUNT and shown_classes.any():
        rows.append(int(shown_classes.sum(1).argmax()))
        shown_classes = shown_classes & ~shown_classes[rows[-1]]
    rows += np.linspace(0, len(valid_indices) - 1, min(SAMPLE_COUNT, len(valid_indices))).astype(int).tolist()
    for row in list(dict.fromkeys(rows))[:SAMPLE_COUNT]:
        frame = dataset.frames[valid_indices[row]]
        maps = dataset.read(frame)
        yield frame.name, maps["image"], maps.get("label")
