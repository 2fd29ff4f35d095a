"""The commands that train a model."""

import os
import time
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from .arguments import (
    LABELS_HELP,
    Classes,
    Encoder,
    LabelFormats,
    Minutes,
    OverwriteRun,
    ResumePlan,
    Validation,
    parse_pairs,
)
from .config_options import Amp, CfgOptions, ConfigFile, parse_config_options
from .messages import print_result


class Launcher(str, Enum):
    none = "none"
    pytorch = "pytorch"
    slurm = "slurm"
    mpi = "mpi"


def train_config(
    config: ConfigFile,
    work_dir: Annotated[Path | None, Option(help="The run directory; by default under work_dirs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue from the directory's checkpoint.")] = False,
    overwrite: OverwriteRun = False,
    amp: Amp = None,
    cfg_options: CfgOptions = None,
    launcher: Annotated[Launcher, Option(help="The launcher of distributed training.")] = Launcher.none,
    local_rank: Annotated[int, Option("--local-rank", "--local_rank", hidden=True)] = 0,
) -> None:
    """Train a config. Writes model.safetensors and metrics.json to the run directory."""
    os.environ.setdefault("LOCAL_RANK", str(local_rank))
    options = parse_config_options(cfg_options, amp)
    import dalab

    print_result(dalab.train(config, work_dir, {**options, "launcher": launcher.value}, resume, overwrite))


def fit_model(
    labelled: Annotated[
        list[Path],
        Option(metavar="IMAGES LABELS", help=f"LABELS: {LABELS_HELP} Repeatable."),
    ],
    classes: Classes,
    out: Annotated[Path, Option(help="The run directory.")],
    unlabelled: Annotated[
        list[Path] | None, Option(metavar="INPUT", help="Images or videos like those to predict. Repeatable.")
    ] = None,
    minutes: Minutes = 10,
    validation: Validation = None,
    label_format: LabelFormats = None,
    encoder: Encoder = None,
    holdout: Annotated[
        float | None, Option(help="Score this fraction of the labelled frames, instead of training on it.")
    ] = None,
    init: Annotated[Path | None, Option(help="An earlier run of `fit` to start from.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Train this many steps, and ignore --minutes.")] = None,
    scale: Annotated[
        tuple[int, int] | None, Option(help="The long and short side to resize frames to.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The seed of the initial weights and the crops.")] = 0,
    resume: ResumePlan = False,
    overwrite: OverwriteRun = False,
) -> None:
    """Train a model on images and labels within a time budget, with no config."""
    started = time.monotonic()
    training_pairs = parse_pairs(labelled, "--labelled")
    validation_pairs = parse_pairs(validation, "--validation")
    import dalab

    print_result(
        dalab.fit(
            training_pairs,
            unlabelled or [],
            classes=classes,
            minutes=minutes,
            out=out,
            validation=validation_pairs,
            label_format=label_format,
            encoder=encoder,
            holdout=holdout,
            init=init,
            steps=steps,
            scale=scale,
            seed=seed,
            resume=resume,
            overwrite=overwrite,
            started=started,
        )
    )
    typer.echo(f"Report: {out / 'report.html'}")


def run_demo(
    out: Annotated[Path, Option(help="Where the data, the runs and the comparison image go.")] = Path(
        "work_dirs/demo"
    ),
    steps: Annotated[int | None, Option(min=1, help="Training steps of each run.")] = None,
    seed: Annotated[int, Option(min=0, help="Seed of both runs.")] = 0,
) -> None:
    """Train with and without adaptation on generated street scenes. Needs no download."""
    import dalab

    print_result(dalab.demo(out, steps, seed))
    typer.echo(f"Predictions side by side: {out / 'comparison.png'}")
