"""Predicting a label for every frame of some clips, in batches, and writing the label files."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..io.classes import ClassSet
from ..io.clips import Clip, DecodedFrame, estimate_frame_count
from ..io.frame_output import FrameOutput
from ..io.images import rescale_image
from ..io.masks import write_label
from ..io.output_directory import LEGACY_PREDICTION_MARKER
from ..io.schemas.outputs import OutputRecord
from ..utils.concurrency import prefetch_items
from ..utils.console import create_progress_bar
from ..utils.errors import collect_errors, raise_errors
from .depth_input import DepthInput
from .onnx_model import InputShapeError
from .predictor import BasePredictor

MAX_BATCH_PIXEL_COUNT = 2**19
MAX_BATCH_SIZE = 32


class NetworkInput(NamedTuple):
    """A frame, with its image and depth at the network's scale."""

    frame: DecodedFrame
    image: np.ndarray
    depth: np.ndarray | None


def _group_into_batches(inputs: Iterator[NetworkInput]) -> Iterator[list[NetworkInput]]:
    """Yield consecutive frames of one size. A large frame is a batch of its own."""
    for _, group in groupby(inputs, lambda network_input: network_input.frame.image.shape):
        for first_input in group:
            pixel_count = max(first_input.frame.image.size, first_input.image.size) // 3
            batch_size = max(1, min(MAX_BATCH_SIZE, MAX_BATCH_PIXEL_COUNT // pixel_count))
            yield [first_input, *islice(group, batch_size - 1)]  # noqa: B031


def predict_clips(
    predictor: BasePredictor,
    clips: Sequence[Clip],
    scale: Sequence[int] | None,
    depth_input: DepthInput,
    errors: list[str],
) -> Iterator[tuple[DecodedFrame, np.ndarray]]:
    """Yield each frame with its (H, W) class indices. A damaged file adds to `errors`, and is skipped."""

    def read_inputs(clip: Clip) -> Iterator[NetworkInput]:
        for frame in clip.decode_frames(errors):
            with collect_errors(errors):
                yield NetworkInput(frame, rescale_image(frame.image, scale), depth_input(frame, scale))

    def predict_batches() -> Iterator[tuple[Sequence[DecodedFrame], np.ndarray]]:
        batches = (batch for clip in clips for batch in _group_into_batches(read_inputs(clip)))
        for batch in prefetch_items(batches):
            frames, images, depths = zip(*batch, strict=True)
            if frames[0].index == 0:
                predictor.reset()
            try:
                yield frames, predictor.predict_batch(images, frames[0].image.shape[:2], depths).cpu().numpy()
            except InputShapeError as error:
                errors.extend(f"{frame.file}: {error}" for frame in frames)

    for frames, labels in prefetch_items(predict_batches()):
        yield from zip(frames, labels, strict=True)


def write_predictions(
    predictor: BasePredictor,
    clips: Sequence[Clip],
    scale: Sequence[int] | None,
    depth_input: DepthInput,
    *,
    classes: ClassSet,
    model_hash: str,
    source: Path,
    out: Path,
    overwrite: bool,
) -> list[Path]:
    """Write a palette PNG for each frame to `out/labels`, and return the paths.

    Raises:
        InputError: Before predicting, if `out` cannot take the files. For damaged input, at the end.
    """
    record = OutputRecord(
        command="predict", entries=("labels",), classes=classes.to_json(), model_hash=model_hash
    )
    output = FrameOutput(out, record, source)
    errors: list[str] = []
    paths = []
    with output.lock():
        if (out / LEGACY_PREDICTION_MARKER).exists():
            output.adopt_legacy_files(lambda image: image.mode == "P")
        output.begin(clips, overwrite)
        predictions = predict_clips(predictor, clips, scale, depth_input, errors)
        with create_progress_bar() as progress_bar:
            frame_count = estimate_frame_count(clips)
            for frame, label in progress_bar.track(predictions, frame_count, description="Predicting"):
                with output.write_frame(frame.name) as path:
                    write_label(path, label, classes)
                paths.append(output.get_frame_path(frame.name))
        output.finish(errors)
    raise_errors(list(dict.fromkeys(errors)))
    return paths
