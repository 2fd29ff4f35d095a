"""Estimating the depth of clips from their stereo pairs or their labels."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from ..datasets.label_depth import LabelDepth
from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..io.clips import Clip, DecodedFrame, find_clips
from ..io.depth import (
    TYPICAL_NEAR_RANGE,
    estimate_near_distance,
    find_camera_file,
    read_focal_baseline,
    scale_relative_depth,
)
from ..io.frame_names import get_frame_name
from ..io.images import describe_size_mismatch
from ..io.label_sources import LabelRecord
from ..ops import IGNORE_INDEX
from ..utils.concurrency import map_in_threads
from ..utils.errors import InputError, collect_errors, raise_errors
from . import stereo

DepthEstimates = Iterator[tuple[DecodedFrame, np.ndarray]]  # frames with their (H, W) inverse depth
StereoPair = tuple[DecodedFrame, DecodedFrame]  # left, right


def _get_pairing_names(clip: Clip) -> list[str]:
    """Return the names of the clip's files without the tags of Cityscapes' left and right cameras."""
    return [get_frame_name(name.removesuffix("_rightImg8bit") + ".png") for name in clip.files]


def _find_right_clips(left_clips: Sequence[Clip], right: Path) -> list[Clip]:
    """Return the right camera's clip for each of `left_clips`, under the left frames' names."""
    paths: dict[str, Path] = {}
    for clip in find_clips(right):
        paths.update(zip(_get_pairing_names(clip), clip.files.values(), strict=True))
    left_names = [name for clip in left_clips for name in _get_pairing_names(clip)]
    if right.is_file() and len(left_names) == 1:  # two single files pair regardless of their names
        paths = {left_names[0]: right}
    raise_errors([f"'{name}' has no right image in {right}." for name in left_names if name not in paths])
    right_clips = []
    for clip in left_clips:
        right_paths = [paths[name] for name in _get_pairing_names(clip)]
        right_clips.append(Clip(dict(zip(clip.files, right_paths, strict=True))))
    return right_clips


def _read_stereo_pairs(
    left_clips: Sequence[Clip], right_clips: Sequence[Clip], right: Path, errors: list[str]
) -> Iterator[StereoPair]:
    for left_clip, right_clip in zip(left_clips, right_clips, strict=True):
        right_frames = right_clip.decode_frames(errors, left_clip.span.start)
        right_frame = None
        for left_frame in left_clip.decode_frames(errors):
            if right_frame is None or right_frame.index < left_frame.index:
                right_frame = next((frame for frame in right_frames if frame.index >= left_frame.index), None)
            if right_frame is None or right_frame.index != left_frame.index:
                errors.append(f"The frame '{left_frame.name}' has no right image in {right}.")
                continue
            size_mismatch = describe_size_mismatch(
                left_frame.file, left_frame.image, right_frame.file, right_frame.image
            )
            if size_mismatch:
                errors.append(size_mismatch)
            else:
                yield left_frame, right_frame


def _compute_inverse_depth(
    pair: StereoPair, max_disparity: float, focal_baseline: float | None
) -> np.ndarray:
    left, right = pair
    disparity = stereo.compute_disparity(left.image, right.image, max_disparity)
    if not focal_baseline:
        camera_path = find_camera_file(left.file.absolute())
        focal_baseline = read_focal_baseline(camera_path) if camera_path else None
    return disparity / np.float32(focal_baseline) if focal_baseline else scale_relative_depth(disparity)


def _check_stereo_pair(pair: StereoPair, max_disparity: float, focal_baseline: float | None) -> None:
    """Raise `InputError` for identical or swapped images, or an implausible `focal_baseline`."""
    left, right = pair
    if np.array_equal(left.image, right.image):
        raise InputError(f"{left.file} and {right.file} are the same image, not a stereo pair.")
    if stereo.is_pair_swapped(left.image, right.image, max_disparity):
        raise InputError(f"{left.file} seems to be the right image, and {right.file} the left.")
    if not focal_baseline:
        return
    near_distance = estimate_near_distance(_compute_inverse_depth(pair, max_disparity, focal_baseline))
    if near_distance and not TYPICAL_NEAR_RANGE[0] <= near_distance <= TYPICAL_NEAR_RANGE[1]:
        raise InputError(
            f"With `focal_baseline` {focal_baseline:g}, the nearest part of {left.file} is "
            f"{near_distance:.3g} m away. Give the focal length in pixels times the baseline in metres."
        )


def estimate_stereo_depth(
    clips: Sequence[Clip], right: Path, max_disparity: float, focal_baseline: float | None, errors: list[str]
) -> DepthEstimates:
    """Yield each frame of the left camera's `clips` with its inverse depth from stereo matching.

    Args:
        right: The right camera's file or directory.
        max_disparity: The search range, as a fraction of the width.
        focal_baseline: The focal length in pixels times the baseline in metres. By default it is read from
            Cityscapes' camera files; without those the depth is relative.
        errors: Receives a message for each frame that is skipped.
    """
    right_clips = _find_right_clips(clips, right)
    # Every process checks the same first pair, regardless of its shard.
    complete_clips = [Clip(clip.files) for clip in clips]
    first_pair = next(_read_stereo_pairs(complete_clips, right_clips, right, errors), None)
    if first_pair:
        _check_stereo_pair(first_pair, max_disparity, focal_baseline)

    def estimate_depth(pair: StereoPair) -> tuple[DecodedFrame, np.ndarray]:
        return pair[0], _compute_inverse_depth(pair, max_disparity, focal_baseline)

    yield from map_in_threads(estimate_depth, _read_stereo_pairs(clips, right_clips, right, errors))


def estimate_label_depth(
    clips: Sequence[Clip],
    keyframe_labels: Sequence[dict[int, LabelRecord]],
    classes: ClassSetSource,
    ground: Sequence[str] | None,
    errors: list[str],
) -> DepthEstimates:
    """Yield each frame of `clips` with the relative inverse depth that `LabelDepth` infers from its label.

    Args:
        keyframe_labels: For each clip, the labels by frame index.
        ground: The names of additional flat classes.
        errors: Receives a message for each frame that is skipped.
    """
    label_depth = LabelDepth(load_classes(classes).names, ground or None)
    for clip, labels in zip(clips, keyframe_labels, strict=True):
        for frame in clip.decode_frames(errors):
            label = None
            with collect_errors(errors):
                if frame.index not in labels:
                    raise InputError(f"The frame '{frame.name}' has no label.")
                label = frame.read_label(labels[frame.index])
            if label is None:
                continue
            inverse_depth = label_depth.infer_relative_depth(torch.from_numpy(label)[None])[0].numpy()
            inverse_depth = np.where(label == IGNORE_INDEX, np.float32("nan"), inverse_depth)
            yield frame, scale_relative_depth(inverse_depth)
