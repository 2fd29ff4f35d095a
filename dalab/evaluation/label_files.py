"""Scoring stored predictions against stored labels."""

import warnings
from pathlib import Path

import numpy as np
import torch

from ..datasets.label_distribution import check_label_distribution, warn_of_undecidable_pixels
from ..io.class_loading import load_label_format_file
from ..io.classes import ClassSet
from ..io.file_listing import abbreviate_list
from ..io.images import describe_size_mismatch
from ..io.label_discovery import open_label_source
from ..io.label_formats import LabelFormatSource
from ..io.label_sources import LabelRecord
from ..io.pairing import pair_frames
from ..ops.confusion import compute_confusion_matrix
from ..utils.concurrency import map_in_threads
from ..utils.console import create_progress_bar
from ..utils.errors import InputError, raise_errors
from .boundaries import average_boundary_f_scores, compute_boundary_f_scores
from .scores import Scores, compute_scores

RecordPair = tuple[LabelRecord, LabelRecord]  # prediction, label


def _pair_records(
    predictions: dict[str, LabelRecord],
    labels: dict[str, LabelRecord],
    prediction_path: Path,
    label_path: Path,
) -> list[RecordPair]:
    if prediction_path.is_file() and label_path.is_file() and len(predictions) == len(labels) == 1:
        return [(*predictions.values(), *labels.values())]  # type: ignore[list-item]
    pairing = pair_frames({name: name for name in predictions}, labels, label_path)
    if not pairing.label_names:
        raise InputError(f"No file in {prediction_path} has a label of the same name in {label_path}.")
    # Scoring only the frames that happen to have a prediction would give another benchmark's figure.
    scored_names = set(pairing.label_names.values())
    unscored = [record for name, record in labels.items() if name not in scored_names]
    raise_errors([f"{record.title} has no prediction in {prediction_path}." for record in unscored])
    if unlabelled := [name for name in predictions if name not in pairing.label_names]:
        warnings.warn(
            f"{len(unlabelled)} predictions have no label and are not scored: {abbreviate_list(unlabelled)}.",
            stacklevel=4,
        )
    return [(predictions[name], labels[label_name]) for name, label_name in pairing.label_names.items()]


def score_label_files(
    predictions: Path,
    labels: Path,
    classes: ClassSet,
    prediction_format: LabelFormatSource,
    label_format: LabelFormatSource,
    boundary_tolerance: float | None,
) -> Scores:
    """Return the scores pooled over all frames. The parameters are those of `dalab.score`.

    Args:
        boundary_tolerance: If given, the boundary F-score is added.
    """
    sources = [open_label_source(path) for path in (predictions, labels)]
    raise_errors([error for source in sources for error in source.errors])
    records = []
    for source, source_format in zip(sources, (prediction_format, label_format), strict=True):
        source.warn()
        records.append(source.build_records(classes, load_label_format_file(source_format)))
    pairs = _pair_records(records[0], records[1], predictions, labels)

    def score_pair(pair: RecordPair) -> tuple[np.ndarray, int, int, np.ndarray | None]:
        """Return the confusion matrix, the ignored and the undecidable pixels, and the boundary F-scores."""
        prediction_record, label_record = pair
        if prediction_record.has_own_size:
            prediction = prediction_record.read()
            mask = label_record.decode((prediction.shape[0], prediction.shape[1]))
        else:
            mask = label_record.decode()
            prediction = prediction_record.read((mask.label.shape[0], mask.label.shape[1]))
        if mismatch := describe_size_mismatch(
            prediction_record.path, prediction, label_record.path, mask.label
        ):
            raise InputError(mismatch)
        matrix = compute_confusion_matrix(
            torch.from_numpy(mask.label), torch.from_numpy(prediction), len(classes)
        )
        f_scores = None
        if boundary_tolerance is not None:
            f_scores = compute_boundary_f_scores(mask.label, prediction, len(classes), boundary_tolerance)
        return matrix, mask.label.size - int(matrix.sum()), mask.undecidable_pixel_count, f_scores

    confusion = np.zeros((len(classes), len(classes) + 1), np.int64)
    ignored_count = 0
    undecidable_count = 0
    boundary_scores = []
    with create_progress_bar() as progress:
        results = progress.track(map_in_threads(score_pair, pairs), len(pairs), description="Scoring")
        for matrix, frame_ignored_count, frame_undecidable_count, f_scores in results:
            confusion += matrix
            ignored_count += frame_ignored_count
            undecidable_count += frame_undecidable_count
            if f_scores is not None:
                boundary_scores.append(f_scores)
    if undecidable_count:
        warn_of_undecidable_pixels(labels, undecidable_count)
    check_label_distribution(
        np.append(confusion.sum(1), ignored_count), str(labels), sources[1].may_be_binary
    )
    scores = compute_scores(confusion, classes)
    if boundary_tolerance is not None:
        scores["boundaryF"] = average_boundary_f_scores(boundary_scores)
    return scores
