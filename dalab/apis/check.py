"""`dalab check`."""

from pathlib import Path
from typing import Any

from ..datasets.directory_options import DirectoryPairs, LabelFormatNames, build_pair_options
from ..datasets.findings import Findings
from ..datasets.preview_samples import load_preview_samples
from ..datasets.validation import validate_datasets
from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..utils.files import PathLike
from ..visualization.preview import check_preview_path, write_preview


def check(
    images: PathLike,
    labels: PathLike | None = None,
    *,
    classes: ClassSetSource,
    label_format: LabelFormatNames = None,
    validation: DirectoryPairs = (),
    preview: PathLike | None = None,
) -> Findings:
    """Validate a dataset, and report how it was read. Errors in the files are returned, not raised.

    Args:
        images: An image, a video or a directory of them.
        labels: A mask directory, or the export of a labelling tool.
        classes: A built-in class set, a class file, or labels that name their classes.
        label_format: What the values in the masks mean, once for each pair of images and labels.
        validation: Pairs of images and labels, which must share no frame with `images`.
        preview: A PNG or JPEG file to write, with a few labels drawn over their frames and a legend.
    """
    if preview:
        check_preview_path(Path(preview))
    class_set = load_classes(classes)
    pair: Any = (images, labels)
    training_options, validation_options = build_pair_options(pair, validation, label_format)
    findings, datasets = validate_datasets(class_set, training_options, validation_options, cached=False)
    samples = [sample for dataset in datasets for sample in load_preview_samples(dataset)] if preview else []
    if preview and samples:
        write_preview(Path(preview), samples, class_set)
    return findings
