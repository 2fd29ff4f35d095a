"""Writing the zip archive for the Cityscapes benchmark server."""

import warnings
from pathlib import Path

import cv2
import numpy as np

from ..datasets import RoadScenes
from ..inference.predictor import BasePredictor
from ..io.classes import CITYSCAPES
from ..io.label_formats import CITYSCAPES_IDS
from ..utils.concurrency import prefetch_items
from ..utils.console import create_progress_bar
from ..utils.errors import InputError
from .output_files import create_submission_archive

CITYSCAPES_TEST_FRAME_COUNT = 1525


def write_submission(predictor: BasePredictor, dataset: RoadScenes, path: Path) -> None:
    """Write one greyscale PNG of label ids (not train ids) for each frame, with the frame's size and name.

    Args:
        predictor: A model of the 19 Cityscapes classes.
        dataset: The Cityscapes test split.
        path: The archive. An existing file is replaced only if it is an earlier submission.
    """
    if dataset.classes.names != CITYSCAPES.names:
        raise InputError(
            f"`submission` needs a model with classes='cityscapes', but it has {dataset.classes.names}."
        )
    if len(dataset) != CITYSCAPES_TEST_FRAME_COUNT:
        warnings.warn(
            f"{dataset.title} has {len(dataset)} frames; the server needs {CITYSCAPES_TEST_FRAME_COUNT}.",
            stacklevel=2,
        )
    label_ids = np.array(CITYSCAPES_IDS, np.uint8)
    with create_submission_archive(path) as archive, create_progress_bar() as progress_bar:
        frames = zip(dataset.frames, prefetch_items(map(dataset.read, dataset.frames)), strict=True)
        for frame, full_size_maps in progress_bar.track(
            frames, len(dataset), description="Predicting the test set"
        ):
            maps = dataset.reshape(full_size_maps)
            prediction = predictor(maps["image"], full_size_maps["image"].shape[:2], maps.get("depth"))
            _, png = cv2.imencode(
                ".png", label_ids[prediction.cpu().numpy()], [cv2.IMWRITE_PNG_COMPRESSION, 6]
            )
            archive.writestr(frame.image.with_suffix(".png").name, png.tobytes())
