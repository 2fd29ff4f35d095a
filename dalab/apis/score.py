"""`dalab score`."""

from pathlib import Path

from ..evaluation import Report
from ..evaluation.boundaries import DEFAULT_BOUNDARY_TOLERANCE, check_tolerance
from ..evaluation.label_files import score_label_files
from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..io.label_formats import LabelFormatSource


def score(
    predictions: str | Path,
    labels: str | Path,
    classes: ClassSetSource,
    label_format: LabelFormatSource = None,
    prediction_format: LabelFormatSource = None,
    boundary: bool = False,
    tolerance: float = DEFAULT_BOUNDARY_TOLERANCE,
) -> Report:
    """Compute the mIoU of stored predictions. Every label needs a prediction of the same name.

    A pixel that is predicted as ignore counts as a miss.

    Args:
        predictions: A mask directory, the output of `predict`, or the export of a labelling tool.
        labels: The ground truth, in any of those formats.
        classes: A built-in class set, a class file, or labels that name their classes.
        label_format: What the values in the label masks mean.
        prediction_format: The same for the predictions.
        boundary: Add the boundary F-score.
        tolerance: The boundary F-score's tolerance, as a fraction of the frame's diagonal.
    """
    check_tolerance(tolerance)
    scores = score_label_files(
        Path(predictions),
        Path(labels),
        load_classes(classes),
        prediction_format,
        label_format,
        tolerance if boundary else None,
    )
    return Report({Path(labels).resolve().name: scores})
