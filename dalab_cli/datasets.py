"""The commands that check, select and pack data."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .arguments import LABELS_HELP, Classes, Encoder, Input, LabelFormats, Validation, parse_pairs
from .messages import replace_parameters_with_flags


def check_dataset(
    context: typer.Context,
    images: Annotated[Path, Argument(help="An image, a video or a directory of them.")],
    classes: Classes,
    labels: Annotated[Path | None, Argument(help=LABELS_HELP)] = None,
    validation: Validation = None,
    label_format: LabelFormats = None,
    preview: Annotated[
        Path | None, Option(help="Write a PNG or JPEG of a few labels over their frames.")
    ] = None,
) -> None:
    """Show how a dataset is read, and list its errors. Exits with 1 if there is one."""
    validation_pairs = parse_pairs(validation, "--validation")
    import dalab
    from dalab.utils.console import result_console

    findings = dalab.check(
        images,
        labels,
        classes=classes,
        label_format=label_format,
        validation=validation_pairs,
        preview=preview,
    )
    findings.faults = [
        replace_parameters_with_flags(message, context.command.params) for message in findings.faults
    ]
    result_console.print(findings, soft_wrap=True)
    raise typer.Exit(int(bool(findings.faults)))


def select_frames(
    source: Input,
    count: Annotated[int, Option(help="How many frames to choose.")],
    out: Annotated[Path, Option(help="They go to OUT/images, and their names to OUT/selected.txt.")],
    model: Annotated[
        Path | None, Option(help="A run directory. Frames on which it is uncertain are preferred.")
    ] = None,
    known: Annotated[Path | None, Option(help="Images that have labels already.")] = None,
    encoder: Encoder = None,
) -> None:
    """Active learning: select the frames that are most worth labelling next."""
    import dalab

    paths = dalab.select(source, count, out, model, known, encoder)
    typer.echo(f"Wrote {len(paths)} frame(s) to {out / 'images'}")


def pack_for_cvat(
    labels: Annotated[
        Path, Argument(help="A directory of label files, such as OUT/labels of `dalab predict`.")
    ],
    classes: Classes,
    out: Annotated[Path, Option(help="The zip file to upload as 'Segmentation mask 1.1'.")],
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the file that an earlier call wrote.")
    ] = False,
) -> None:
    """Pack labels for correction in CVAT."""
    import dalab

    mask_count = dalab.to_cvat(labels, classes, out, overwrite)
    typer.echo(f"Wrote {mask_count} mask(s) to {out}")
