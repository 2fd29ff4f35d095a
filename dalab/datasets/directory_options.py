"""Converting the image and label directories of `fit` and `check` to `RoadScenes` options."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..utils.errors import InputError
from ..utils.files import PathLike

DirectoryPairs = tuple[PathLike, PathLike] | Sequence[tuple[PathLike, PathLike]]
LabelFormatNames = str | Sequence[str | None] | None


def build_dataset_options(
    images: PathLike, labels: PathLike | None, label_format: str | None
) -> dict[str, Any]:
    """Return the `RoadScenes` options of `images`, which are unlabelled if `labels` is None."""
    options = {"images": str(Path(images).expanduser().resolve())}
    if labels is None:
        return {**options, "labelled": False}
    return {**options, "labels": str(Path(labels).expanduser().resolve()), "label_format": label_format}


def _list_pairs(pairs: Any) -> list[tuple[PathLike, PathLike | None]]:
    listed = [pairs] if pairs and isinstance(pairs[0], PathLike) else list(pairs)
    if any(isinstance(pair, PathLike) or len(pair) != 2 for pair in listed):
        raise InputError(f"Labelled data is given as pairs of images and labels, not as {pairs}.")
    return listed


def build_pair_options(
    training: DirectoryPairs, validation: DirectoryPairs, formats: LabelFormatNames
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the `RoadScenes` options of the training pairs, and those of the validation pairs.

    Args:
        training, validation: One pair of images and labels, or a list of pairs.
        formats: None, or a label format for each pair that has labels, validation pairs last.
    """
    training_pairs = _list_pairs(training)
    pairs = [*training_pairs, *_list_pairs(validation)]
    labelled_count = sum(labels is not None for _, labels in pairs)
    names = [formats] if isinstance(formats, str | Mapping) else list(formats or [None] * labelled_count)
    if len(names) != labelled_count:
        raise InputError(
            f"Give one `label_format` for each of the {labelled_count} pairs of images and labels, "
            f"validation pairs last, not {len(names)}. 'own' stands for the class set's ids or colours."
        )
    remaining_names = iter(names)
    options = [
        build_dataset_options(images, labels, None if labels is None else next(remaining_names))
        for images, labels in pairs
    ]
    return options[: len(training_pairs)], options[len(training_pairs) :]
