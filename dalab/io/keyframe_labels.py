"""Finding the label of each keyframe of some clips."""

from collections.abc import Sequence
from pathlib import Path

from ..utils.errors import raise_errors
from .class_loading import load_label_format_file
from .classes import ClassSet
from .clips import Clip, build_clips
from .frame_index import FrameIndex
from .label_discovery import open_label_source
from .label_formats import LabelFormatSource
from .label_sources import LabelRecord


def find_labelled_clips(
    frames: Path,
    labels: Path,
    classes: ClassSet,
    label_format: LabelFormatSource = None,
    exclude: Sequence[Path] = (),
) -> tuple[list[Clip], list[dict[int, LabelRecord]]]:
    """Return the clips in `frames`, and for each clip its labels by frame index.

    Args:
        labels: Labels in any format of `open_label_source`.
        exclude: Files and directories below `frames` to leave out.

    Raises:
        InputError: A label belongs to no frame.
    """
    source = open_label_source(labels, frames)
    index = FrameIndex.scan(frames, [*exclude, *source.list_paths(frames)])
    matches = index.match_labels(source)
    raise_errors([*source.errors, *source.check_unmatched(matches.unmatched)])
    index.skipped.warn()
    source.warn()
    records = source.build_records(classes, load_label_format_file(label_format))
    clips = build_clips(index.images, index.videos)
    by_video: dict[str, dict[int, str]] = {name: {} for name in index.videos}
    for (video_name, frame_index), label_name in matches.by_video_frame.items():
        by_video[video_name][frame_index] = label_name
    keyframe_labels = []
    for clip in clips:
        label_names = (
            by_video[clip.name] if clip.video else dict(enumerate(map(matches.by_image.get, clip.files)))
        )
        keyframe_labels.append({i: records[name] for i, name in label_names.items() if name in records})
    return clips, keyframe_labels
