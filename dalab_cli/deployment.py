"""The commands that produce and measure small, fast models."""

import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .arguments import (
    CustomImport,
    Minutes,
    Model,
    OverwriteRun,
    ResumePlan,
    Runtime,
    Scale,
    allow_local_imports,
    import_custom_modules,
)
from .messages import check_report_paths, print_result


def distill_model(
    model: Model,
    sources: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Images, videos or directories of them. Each counts equally."),
    ],
    out: Annotated[Path, Option(help="The student's run directory.")],
    student: Annotated[
        str, Option(help="A shipped student, or a config file with a `model`.")
    ] = "dinov2_coarse",
    minutes: Minutes = 20,
    scale: Scale = None,
    seed: Annotated[int, Option(min=0, help="The seed of the initial weights and the crops.")] = 0,
    resume: ResumePlan = False,
    overwrite: OverwriteRun = False,
    custom_import: CustomImport = None,
) -> None:
    """Distil a large model into a small one on unlabelled frames, within a time budget."""
    started = time.monotonic()
    import dalab

    import_custom_modules(custom_import)
    report = dalab.distill(
        model,
        sources,
        student=student,
        minutes=minutes,
        out=out,
        scale=scale,
        seed=seed,
        resume=resume,
        overwrite=overwrite,
        started=started,
    )
    print_result(report)
    typer.echo(f"Report: {out / 'report.html'}")


def export_model(
    model: Annotated[Path, Argument(help="A run directory.")],
    onnx: Annotated[Path, Option(help="The file to write.")],
    frames: Annotated[
        Path | None, Option(metavar="INPUT", help="Frames to check on; by default the run's.")
    ] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise to 8 bits, and report the accuracy loss.")] = False,
    scale: Scale = None,
    fixed_size: Annotated[
        bool, Option("--fixed-size", help="Export for the size of those frames only.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the file that an earlier call wrote.")
    ] = False,
    custom_import: CustomImport = None,
) -> None:
    """Export a model to ONNX, and verify it against the original."""
    import dalab

    import_custom_modules(custom_import)
    print_result(dalab.export(model, onnx, frames, int8, scale, fixed_size, overwrite))


def profile_model(
    model: Annotated[
        str,
        Argument(
            metavar="CONFIG_OR_MODEL", help="A config, a student's name, a run directory or an ONNX file."
        ),
    ],
    size: Annotated[
        tuple[int, int] | None,
        Option(metavar="WIDTH HEIGHT", help="By default a model's scale, or 1024 512."),
    ] = None,
    runtime: Runtime = None,
    json: Annotated[Path | None, Option("--json", help="Write the figures as JSON.")] = None,
    custom_import: CustomImport = None,
) -> None:
    """Measure parameters, FLOPs, latency and peak memory on this machine."""
    import dalab

    import_custom_modules(custom_import)
    if not Path(model).is_dir():
        allow_local_imports()  # for a config's `custom_imports`
    check_report_paths(json)
    print_result(dalab.profile(model, size, runtime), json)
