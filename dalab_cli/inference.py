"""The commands that predict labels and depth."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from .arguments import (
    CustomImport,
    Depth,
    DepthFormat,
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


def predict_labels(
    model: Model,
    source: Input,
    out: Annotated[Path, Option(help="Labels go to OUT/labels.")],
    scale: Scale = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace earlier predictions that you have not edited.")
    ] = False,
    depth: Depth = None,
    depth_format: DepthFormat = None,
    without_depth: WithoutDepth = False,
    runtime: Runtime = None,
    schedule: Annotated[
        str | None,
        Option(help="A keyframe scheduler: feature-flow, score-flow, accel, regions, clockwork or adaptive."),
    ] = None,
    every: Annotated[
        int | None, Option(min=1, help="The maximum number of frames between keyframes.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="For adaptive and regions: the change that triggers a keyframe.")
    ] = None,
    update: Annotated[
        Path | None, Option(help="For accel: a small model for the frames between keyframes.")
    ] = None,
    custom_import: CustomImport = None,
) -> None:
    """Run inference on images or videos, and write class ids as palette PNGs."""
    depth_maps = parse_depth_options(depth, without_depth)
    import dalab

    import_custom_modules(custom_import)
    paths = dalab.predict(
        model,
        source,
        out,
        scale,
        overwrite,
        depth_maps,
        depth_format,
        runtime,
        schedule,
        every,
        threshold,
        update,
    )
    typer.echo(f"Wrote {len(paths)} label file(s) to {out / 'labels'}")


def estimate_depth(
    source: Input,
    out: Annotated[Path, Option(help="Maps go to OUT/depth, and a preview to OUT/depth.jpg.")],
    model: Annotated[
        str | None, Option(help="A hub name or directory; by default Depth Anything V2 Small.")
    ] = None,
    right: Annotated[
        Path | None, Option(help="Use stereo matching with these right images or videos.")
    ] = None,
    focal_baseline: Annotated[
        float | None, Option(help="Focal length in pixels times baseline in metres.")
    ] = None,
    max_disparity: Annotated[
        float, Option(help="The largest disparity, as a fraction of the width.")
    ] = 0.125,
    learn: Annotated[bool, Option("--learn", help="Train a self-supervised network on the video.")] = False,
    steps: Annotated[
        int | None, Option(min=1, help="The training steps of --learn; by default 1000.")
    ] = None,
    labels: Annotated[Path | None, Option(help="Infer depth from these labels instead.")] = None,
    classes: Annotated[
        str | None, Option(help="The classes of --labels: cityscapes, camvid or a class file.")
    ] = None,
    label_format: LabelFormat = None,
    ground: Annotated[
        list[str] | None, Option(help="A ground class, if not road, sidewalk and the like.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace earlier depth maps that you have not edited.")
    ] = False,
) -> None:
    """Write depth maps, from a monocular model, stereo pairs, video or labels."""
    options = dict(locals())
    import dalab

    paths = dalab.depth(**options)
    print_result(f"Wrote {len(paths)} depth map(s) to {out / 'depth'}. See {out / 'depth.jpg'}")
