"""Datasets and crops for stream tests."""

import numpy as np
import torch

from dalab.datasets import RoadScenes, prepare_datasets
from tests.utils.datasets import save_image


def build_dataset(directory, labels, **options):
    """Return a prepared dataset in which each pixel's RGB is its row, column and label."""
    for index, label in enumerate(labels):
        save_image(
            directory / f"images/{index}.png", np.dstack([*np.indices(label.shape), label]).astype(np.uint8)
        )
        save_image(directory / f"labels/{index}.png", label.astype(np.uint8))
    dataset = RoadScenes("cityscapes", images=directory / "images", labels=directory / "labels", **options)
    prepare_datasets([dataset])
    return dataset


def sample_crops(stream, count):
    batches = [stream.get_batch((0,), index) for index in range(count)]
    return {key: torch.cat([batch[key] for batch in batches]) for key in batches[0]}
