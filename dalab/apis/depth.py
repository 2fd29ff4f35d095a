"""`dalab depth`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmengine.dist import get_dist_info

from ..depth_estimation.monocular import DEFAULT_DEPTH_MODEL
from ..depth_estimation.networks import DepthTraining, load_depth_network
from ..depth_estimation.sources import estimate_label_depth, estimate_stereo_depth
from ..depth_estimation.writer import MAP_DIRECTORY_NAME, PREVIEW_NAME, DepthWriter
from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..io.clips import compute_shard_ranges, estimate_frame_count, find_clips
from ..io.keyframe_labels import find_labelled_clips
from ..io.label_formats import LabelFormatSource
from ..runs.config import get_shipped_config_directory
from ..utils.concurrency import prefetch_items
from ..utils.distributed import init_distributed
from ..utils.errors import InputError, raise_errors
from ..utils.main_process import call_in_main_process
from .train import train


def depth(
    source: str | Path,
    out: str | Path,
    model: str | Path | None = None,
    right: str | Path | None = None,
    focal_baseline: float | None = None,
    max_disparity: float = 0.125,
    learn: bool = False,
    steps: int | None = None,
    labels: str | Path | None = None,
    classes: ClassSetSource | None = None,
    label_format: LabelFormatSource = None,
    ground: Sequence[str] | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Estimate the depth of an image, a video or a directory of them, and write the maps to `out/depth`.

    Give one of `model`, `right`, `learn` and `labels`. With none, the default model is downloaded.

    Args:
        source: The image, video or directory.
        out: The output directory. It also gets a preview, `depth.jpg`.
        model: A hub name, a directory with such a model, or the run directory that `learn` leaves.
        right: The right images or videos of rectified stereo pairs, named as the left ones.
        focal_baseline: The focal length in pixels times the baseline in metres. It makes stereo maps metric.
        max_disparity: The largest disparity to search, as a fraction of the width.
        learn, steps: Train a network on the footage for `steps` iterations, in `out/network`. An interrupted
            run continues.
        labels, classes, label_format: Labels to infer depth from, their class set and their encoding.
        ground: The names of the classes that form the ground plane.
        overwrite: Replace earlier maps. Files that the user wrote or edited are never replaced.

    Returns:
        The paths of the maps, in the order of the frames.
    """
    if sum(map(bool, (model, right, learn, labels))) > 1:
        raise InputError("Give only one of `model`, `right`, `learn` and `labels`.")
    if right and Path(right).resolve() == Path(source).resolve():
        raise InputError(f"`right` is {right}, which holds the left images. Use separate directories.")
    if bool(labels) != bool(classes):
        raise InputError("Give both `labels` and `classes`, or neither.")
    if (steps and not learn) or (focal_baseline and not right) or (ground and not labels):
        raise InputError(
            "`steps` needs `learn`, `focal_baseline` needs `right`, and `ground` needs `labels`."
        )
    if not 0 < max_disparity <= 0.5:
        raise InputError(f"`max_disparity` must be above 0 and up to 0.5, not {max_disparity}.")
    if focal_baseline is not None and not focal_baseline > 0:
        raise InputError(f"`focal_baseline` must be positive, not {focal_baseline}.")
    init_distributed()
    source = Path(source)
    out = Path(out)
    excluded_paths = [out / MAP_DIRECTORY_NAME, out / PREVIEW_NAME, out / "network"]
    class_set = load_classes(classes) if classes else None
    if labels and class_set:
        clips, label_records = find_labelled_clips(
            source, Path(labels), class_set, label_format, exclude=excluded_paths
        )
    else:
        clips = find_clips(source, exclude=[*excluded_paths, Path(right)] if right else excluded_paths)
    training = DepthTraining(source, clips, out) if learn else None
    is_resumed = training is not None and call_in_main_process(training.is_interrupted)

    writer = DepthWriter(out, source)
    with writer.open_output(clips, overwrite or is_resumed):
        if training:
            model = _train_network(training, steps, overwrite)
        frame_ranges = compute_shard_ranges(clips, *get_dist_info())
        shard = [replace(clip, span=span) for clip, span in zip(clips, frame_ranges, strict=True)]
        errors: list[str] = []
        if right:
            estimates = estimate_stereo_depth(shard, Path(right), max_disparity, focal_baseline, errors)
        elif class_set:
            estimates = estimate_label_depth(shard, label_records, class_set, ground, errors)
        else:
            estimate_depth = load_depth_network(model or DEFAULT_DEPTH_MODEL)
            frames = prefetch_items(frame for clip in shard for frame in clip.decode_frames(errors))
            estimates = ((frame, estimate_depth(frame.image)) for frame in frames)
        paths, all_errors = writer.write_maps(estimates, estimate_frame_count(clips), errors)
        if training:
            call_in_main_process(training.finish)
    raise_errors(all_errors)
    return paths


def _train_network(training: DepthTraining, steps: int | None, overwrite: bool) -> Path:
    """Train, resume or replace the depth network, and return its run directory."""
    options = training.build_config_options(steps)
    replaces_run = call_in_main_process(lambda: training.begin(overwrite))
    config_path = get_shipped_config_directory() / "depth/view_synthesis_r18.py"
    train(config_path, training.run_directory, options, resume=not replaces_run, overwrite=replaces_run)
    return training.run_directory
