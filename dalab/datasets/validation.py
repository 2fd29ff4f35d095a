"""Finding every error in a user's images and labels at once."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..io.classes import BACKGROUND_NAME, ClassSet
from ..ops import IGNORE_INDEX
from ..utils.errors import collect_errors
from .findings import DatasetSummary, Findings
from .label_distribution import is_binary_encoded
from .leaks import find_similar_frames
from .preparation import cache_datasets
from .road_scenes import RoadScenes

DatasetOptions = dict[str, Any]


def _open_datasets(
    classes: ClassSet, options: Sequence[DatasetOptions], errors: list[str]
) -> list[RoadScenes]:
    datasets = []
    for dataset_options in options:
        with collect_errors(errors):
            dataset = RoadScenes(classes, **dataset_options, faults=errors)
            errors += dataset.listing.unmatched_label_errors
            datasets.append(dataset)
    return datasets


def _are_all_binary(datasets: Sequence[RoadScenes]) -> bool:
    """Return whether all masks without declared classes hold only 0 and 255, for two classes."""
    candidates = [dataset for dataset in datasets if dataset.may_be_binary]
    return bool(candidates) and all(is_binary_encoded(d.scan().pixel_counts.sum(0)) for d in candidates)


def _describe_class_distribution(classes: ClassSet, datasets: Sequence[RoadScenes]) -> list[str]:
    """Return warnings about classes without pixels, and about frames of background only."""
    counts = [dataset.scan().pixel_counts[:, :-1] for dataset in datasets if dataset.labelled]
    if not counts or not all(map(len, counts)):
        return []
    frame_counts = np.concatenate(counts)
    messages = []
    absent = [name for name, count in zip(classes.names, frame_counts.sum(0), strict=True) if not count]
    if absent:
        messages.append(f"No label has a pixel of: {', '.join(absent)}. A model cannot learn those.")
    background_index = classes.find_index([BACKGROUND_NAME])
    if background_index != IGNORE_INDEX:
        empty_count = np.count_nonzero(frame_counts[:, background_index] == frame_counts.sum(1))
        if empty_count:
            messages.append(
                f"{empty_count} frame(s) are all background. Remove any that are not labelled yet."
            )
    return messages


def validate_datasets(
    classes: ClassSet,
    training: Sequence[DatasetOptions],
    validation: Sequence[DatasetOptions],
    cached: bool = True,
) -> tuple[Findings, list[RoadScenes]]:
    """Check datasets, given as `RoadScenes` options.

    If all plain masks hold 0 and 255 for two classes, their `label_format` is set to 'binary'.

    Args:
        cached: Also store the decoded frames, for training.

    Returns:
        The findings, and the training datasets that could be listed.
    """
    errors: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        training_sets = _open_datasets(classes, training, errors)
        validation_sets = _open_datasets(classes, validation, errors)
        datasets = [*training_sets, *validation_sets]
        if cached:
            cache_datasets(datasets)
        for dataset in filter(len, datasets):
            with collect_errors(errors):
                dataset.validate()

    all_options = [*training, *validation]
    if len(datasets) == len(all_options) and _are_all_binary(datasets):
        mask_options = [o for o, dataset in zip(all_options, datasets, strict=True) if dataset.may_be_binary]
        if not any(options.get("label_format") for options in mask_options):
            for options in mask_options:
                options["label_format"] = "binary"
            return validate_datasets(classes, training, validation, cached)

    messages = [str(warning.message) for warning in caught if warning.category is UserWarning]
    leak_errors, leak_warnings = find_similar_frames(training_sets, validation_sets)
    summaries = list(map(DatasetSummary.from_dataset, datasets))
    findings = Findings(
        frames=sum(summary.frame_count for summary in summaries),
        faults=list(dict.fromkeys([*errors, *leak_errors])),
        warnings=[
            *dict.fromkeys(messages),
            *leak_warnings,
            *_describe_class_distribution(classes, training_sets),
        ],
        datasets=summaries,
    )
    return findings, training_sets
