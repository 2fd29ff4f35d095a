"""The arguments and options that several commands share, and their parsing."""

import importlib
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

PAIRED_FLAGS = ("--labelled", "--validation")  # each takes IMAGES and LABELS
LABELS_HELP = "A mask directory, or a COCO, LabelMe, CVAT, YOLO, Roboflow or Pascal VOC export."

Model = Annotated[Path, Argument(help="A run directory or an exported ONNX file.")]
Input = Annotated[Path, Argument(metavar="INPUT", help="An image, a video or a directory of them.")]
Frames = Annotated[Path, Argument(help="A video, or a directory of frames or videos.")]
Runtime = Annotated[
    str | None,
    Option(help="For an ONNX file: onnxruntime, openvino or openvino-float32; by default the fastest."),
]
Classes = Annotated[
    str, Option(help="cityscapes, camvid, voc, a class file, or an export that names its classes.")
]
LabelFormat = Annotated[
    str | None, Option(help="What the mask values mean, if not the ids or colours of CLASSES.")
]
LabelFormats = Annotated[
    list[str] | None,
    Option(help="What the mask values mean, once for each IMAGES LABELS pair; 'own' for those of CLASSES."),
]
Validation = Annotated[
    list[Path] | None, Option(metavar="IMAGES LABELS", help="Frames to score and never train on. Repeatable.")
]
Encoder = Annotated[str | None, Option(help="A hub name or directory; by default a DINOv2.")]
Scale = Annotated[
    tuple[int, int] | None, Option(help="The long and short side to resize frames to; by default the run's.")
]
CustomImport = Annotated[list[str] | None, Option(help="A module that registers the model's custom types.")]
Depth = Annotated[Path | None, Option(help="For an RGB-D model: depth maps, named as the frames.")]
DepthFormat = Annotated[
    str | None, Option(help="The unit of the depth maps, unless dalab or Cityscapes wrote them.")
]
WithoutDepth = Annotated[bool, Option("--without-depth", help="Run an RGB-D model without depth input.")]
Minutes = Annotated[float, Option(help="The time budget of the whole command.")]
ResumePlan = Annotated[bool, Option("--resume", help="Finish the planned steps of an interrupted run.")]
OverwriteRun = Annotated[bool, Option("--overwrite", help="Replace the run in the directory.")]
JsonFile = Annotated[Path | None, Option("--json", help="Write the scores as JSON.")]
CsvFile = Annotated[Path | None, Option("--csv", help="Write the scores as CSV.")]


def parse_depth_options(depth: Path | None, without_depth: bool) -> Path | bool | None:
    """Return the `depth` parameter of the Python calls, which is False for `--without-depth`."""
    if depth and without_depth:
        raise BadParameter("Give only one of --depth and --without-depth.")
    return False if without_depth else depth


def parse_pairs(paths: list[Path] | None, flag: str) -> list[tuple[Path, Path]]:
    """Group the values of one of `PAIRED_FLAGS` into pairs of images and labels."""
    paths = paths or []
    if len(paths) % 2:
        raise BadParameter("Give two paths: IMAGES LABELS.", param_hint=flag)
    return list(zip(paths[::2], paths[1::2], strict=True))


def allow_local_imports() -> None:
    """Put the working directory on the import path. Only on request, since it may be an untrusted run."""
    sys.path.append(os.getcwd())


def import_custom_modules(modules: list[str] | None) -> None:
    """Import the modules of `--custom-import`, which may lie in the working directory."""
    from dalab import InputError

    for module in modules or []:
        allow_local_imports()
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"--custom-import {module}: {error}") from error
