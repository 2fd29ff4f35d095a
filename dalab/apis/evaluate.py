"""`dalab test MODEL IMAGES LABELS`."""

from collections.abc import Sequence
from pathlib import Path

from ..datasets import RoadScenes, prepare_datasets
from ..evaluation import Report
from ..evaluation.domains import score_domain
from ..inference.loading import StoredModel
from ..io.label_formats import LabelFormatSource
from ..utils.errors import InputError


def evaluate(
    model: str | Path,
    images: str | Path,
    labels: str | Path,
    *,
    label_format: LabelFormatSource = None,
    scale: Sequence[int] | None = None,
) -> Report:
    """Score a model on labelled images, with the model's classes and no config.

    Args:
        model: A run directory or an exported ONNX file.
        images, labels: As for `fit`.
        label_format: What the values in the label masks mean.
        scale: The two sides to resize frames to; by default the model's own.

    Returns:
        The scores in percent, under the name of `images`.
    """
    stored_model = StoredModel(model, scale)
    if stored_model.takes_depth:
        raise InputError(f"{model} takes depth. Score it with a config whose `domains` name the depth maps.")
    dataset = RoadScenes(
        stored_model.classes,
        images=images,
        labels=labels,
        label_format=label_format,
        scale=stored_model.scale,
        scale_labels=False,
    )
    prepare_datasets([dataset])
    scores, _ = score_domain(stored_model.build_predictor(), dataset)
    return Report({Path(images).resolve().name: scores})
