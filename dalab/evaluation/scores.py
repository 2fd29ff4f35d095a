"""IoU and accuracy scores from a confusion matrix."""

from typing import Any

import numpy as np

from ..io.classes import ClassSet

# Means by name, and under "IoU" each class's IoU by class name. In percent; None marks an undefined score.
Scores = dict[str, Any]


def compute_mean_percentage(fractions: np.ndarray | float) -> float | None:
    """Return the mean of the `fractions` that are not NaN, in percent, or None if all are NaN."""
    values = np.atleast_1d(fractions)
    defined_values = values[~np.isnan(values)]
    return 100 * float(defined_values.mean()) if defined_values.size else None


def compute_scores(confusion: np.ndarray, classes: ClassSet) -> Scores:
    """Return `mIoU`, the means of `classes.protocols`, `aAcc`, `mAcc`, `fwIoU` and each class's `IoU`.

    As in the Cityscapes scorer, a class that is neither labelled nor predicted is excluded from the means.

    Args:
        confusion: The (C, C + 1) result of `compute_confusion_matrix`, summed over all frames.
        classes: The C classes.
    """
    true_positives = confusion.diagonal()
    label_counts = confusion.sum(1)
    prediction_counts = confusion[:, :-1].sum(0)
    with np.errstate(invalid="ignore"):
        ious = true_positives / (label_counts + prediction_counts - true_positives)
        fractions = {"mIoU": ious}
        for protocol, excluded_names in classes.protocols.items():
            fractions[protocol] = ious[~np.isin(classes.names, excluded_names)]
        fractions["aAcc"] = true_positives.sum() / label_counts.sum()
        fractions["mAcc"] = true_positives / label_counts
        fractions["fwIoU"] = np.nansum(label_counts * ious) / label_counts.sum()
    scores: Scores = {name: compute_mean_percentage(values) for name, values in fractions.items()}
    scores["IoU"] = {name: compute_mean_percentage(ious[index]) for index, name in enumerate(classes.names)}
    return scores


def get_mean_scores(scores: Scores) -> dict[str, float]:
    """Return the defined entries of `scores`, without the per-class IoUs."""
    return {name: value for name, value in scores.items() if isinstance(value, float)}
