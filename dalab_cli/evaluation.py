"""The commands that evaluate models and predictions."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from .arguments import (
    LABELS_HELP,
    Classes,
    CsvFile,
    CustomImport,
    Frames,
    JsonFile,
    LabelFormat,
    Scale,
    import_custom_modules,
)
from .config_options import Amp, CfgOptions, parse_config_options
from .messages import check_report_paths, print_result


def evaluate_checkpoint(
    config_or_model: Annotated[
        Path, Argument(metavar="CONFIG|MODEL", help="A config; with LABELS, a run directory or an ONNX file.")
    ],
    checkpoint_or_images: Annotated[
        Path,
        Argument(metavar="CHECKPOINT|IMAGES", help="A run directory or a weights file; with LABELS, images."),
    ],
    labels: Annotated[Path | None, Argument(help=LABELS_HELP)] = None,
    label_format: LabelFormat = None,
    scale: Scale = None,
    custom_import: CustomImport = None,
    json: JsonFile = None,
    csv: CsvFile = None,
    work_dir: Annotated[
        Path | None, Option(help="Write scores.json and scores.csv into this directory.")
    ] = None,
    submission: Annotated[
        Path | None, Option(help="Write a zip for the Cityscapes benchmark server.")
    ] = None,
    amp: Amp = None,
    cfg_options: CfgOptions = None,
) -> None:
    """Evaluate a model: `CONFIG CHECKPOINT` on every domain of a config, or `MODEL IMAGES LABELS`."""
    if labels and (submission or cfg_options or amp is not None):
        raise BadParameter("--submission, --cfg-options and --amp need `CONFIG CHECKPOINT`.")
    if not labels and (label_format or scale):
        raise BadParameter(
            "--label-format and --scale need `MODEL IMAGES LABELS`. A config's domains have both."
        )
    options = parse_config_options(cfg_options, amp)
    import dalab

    if work_dir:
        json = json or work_dir / "scores.json"
        csv = csv or work_dir / "scores.csv"
    check_report_paths(json, csv)
    import_custom_modules(custom_import)
    if labels:
        report = dalab.evaluate(
            config_or_model, checkpoint_or_images, labels, label_format=label_format, scale=scale
        )
    else:
        report = dalab.test(config_or_model, checkpoint_or_images, options, submission)
    print_result(report, json, csv)


def score_predictions(
    predictions: Annotated[Path, Argument(help="Predicted masks, or the output of `dalab predict`.")],
    labels: Annotated[Path, Argument(help=LABELS_HELP)],
    classes: Classes,
    label_format: LabelFormat = None,
    prediction_format: Annotated[str | None, Option(help="The same for PREDICTIONS.")] = None,
    boundary: Annotated[bool, Option("--boundary", help="Add the boundary F-score.")] = False,
    tolerance: Annotated[float, Option(help="Its tolerance, as a fraction of the diagonal.")] = 0.001875,
    json: JsonFile = None,
    csv: CsvFile = None,
) -> None:
    """Compute the mIoU of stored predictions."""
    import dalab

    check_report_paths(json, csv)
    print_result(
        dalab.score(predictions, labels, classes, label_format, prediction_format, boundary, tolerance),
        json,
        csv,
    )


def score_consistency(
    predictions: Annotated[Path, Argument(help="A directory with a label file for every frame.")],
    frames: Frames,
    classes: Classes,
    label_format: LabelFormat = None,
    json: JsonFile = None,
    csv: CsvFile = None,
) -> None:
    """Compute the temporal consistency of predictions. Needs no ground truth."""
    import dalab

    check_report_paths(json, csv)
    print_result(dalab.consistency(predictions, frames, classes, label_format), json, csv)


def compare_runs(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run directories, or directories of them.")],
    score: Annotated[str, Option(help="The mean to compare, such as mIoU16.")] = "mIoU",
    plot: Annotated[Path, Option(help="A PNG, SVG or PDF file.")] = Path("work_dirs/comparison.png"),
    json: JsonFile = None,
    csv: CsvFile = None,
) -> None:
    """Compare runs: mean and standard deviation over seeds, time and memory."""
    import dalab

    check_report_paths(json, csv)
    comparison = dalab.compare(runs, score)
    comparison.write_plot(plot)
    print_result(comparison, json, csv)
    typer.echo(f"Plot: {plot}")
