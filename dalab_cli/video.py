"""The commands that write label sets for video."""

from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .arguments import (
    LABELS_HELP,
    Classes,
    CustomImport,
    Depth,
    DepthFormat,
    Frames,
    Input,
    LabelFormat,
    Model,
    Runtime,
    Scale,
    WithoutDepth,
    import_custom_modules,
    parse_depth_options,
)
from .messages import print_result

FAST_KEYFRAME_INTERVAL = 10


class FlowName(str, Enum):
    dis = "dis"
    raft = "raft"
    raft_small = "raft-small"


LabelSetDirectory = Annotated[
    Path, Option(help="The label set's directory. An interrupted job in it continues.")
]
Dense = Annotated[bool, Option("--dense", help="Keep low-confidence pixels, instead of writing 255.")]
Threshold = Annotated[float, Option(min=0, max=1, help="Pixels of lower confidence are set to 255.")]
Flow = Annotated[FlowName, Option(help="The optical flow method.")]
FlowWeights = Annotated[
    Path | None, Option(help="A file with RAFT's weights; by default they are downloaded.")
]
Overlay = Annotated[bool, Option(help="Write a video of the labels over their frames.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the label set in the directory.")]


def _print_coverage(coverage: Any) -> None:
    print_result(coverage)
    print_result(f"{coverage.frames} frames are in {coverage.folder}")


def propagate_labels(
    frames: Frames,
    key_labels: Annotated[Path, Argument(help=f"The labels of some frames. {LABELS_HELP}")],
    classes: Classes,
    out: LabelSetDirectory,
    dense: Dense = False,
    threshold: Threshold = 0.87,
    reach: Annotated[int, Option(min=1, help="The propagation distance in frames, in each direction.")] = 250,
    joint: Annotated[
        bool, Option("--joint", help="Warp each keyframe's image along with its label.")
    ] = False,
    flow: Flow = FlowName.dis,
    flow_weights: FlowWeights = None,
    label_format: LabelFormat = None,
    overlay: Overlay = True,
    overwrite: Overwrite = False,
) -> None:
    """Propagate the labels of keyframes through their clips with optical flow."""
    options = {**locals(), "flow": flow.value}
    import dalab

    _print_coverage(dalab.propagate(**options))


def write_pseudo_labels(
    model: Model,
    source: Input,
    out: LabelSetDirectory,
    dense: Dense = False,
    threshold: Threshold = 0.9,
    keep: Annotated[float, Option(min=0, max=1, help="The minimum fraction that each class keeps.")] = 0.5,
    radius: Annotated[int, Option(min=0, help="Frames to fuse in each direction; 0 is frame by frame.")] = 16,
    fast: Annotated[bool, Option("--fast", help=f"The same as --every {FAST_KEYFRAME_INTERVAL}.")] = False,
    every: Annotated[int | None, Option(min=1, help="Run the network on every Nth frame only.")] = None,
    flip: Annotated[bool, Option("--flip", help="Test-time augmentation with a horizontal flip.")] = False,
    zooms: Annotated[str, Option(help="Multi-scale test-time augmentation, such as 0.75,1,1.25.")] = "1",
    scale: Scale = None,
    flow: Flow = FlowName.dis,
    flow_weights: FlowWeights = None,
    overlay: Overlay = True,
    overwrite: Overwrite = False,
    depth: Depth = None,
    depth_format: DepthFormat = None,
    without_depth: WithoutDepth = False,
    runtime: Runtime = None,
    custom_import: CustomImport = None,
) -> None:
    """Pseudo-label frames with a model, as a dataset for self-training."""
    options = {
        key: value for key, value in locals().items() if key not in ("fast", "without_depth", "custom_import")
    }
    options.update(
        flow=flow.value,
        every=every or (FAST_KEYFRAME_INTERVAL if fast else 1),
        depth=parse_depth_options(depth, without_depth),
    )
    try:
        options["zooms"] = [float(zoom) for zoom in zooms.split(",")]
    except ValueError as error:
        raise typer.BadParameter(
            f"'{zooms}' is not a comma-separated list of numbers.", param_hint="--zooms"
        ) from error
    import dalab

    import_custom_modules(custom_import)
    _print_coverage(dalab.pseudo_label(**options))
