"""`dalab consistency`."""

from collections.abc import Iterator
from pathlib import Path

from ..evaluation import Report
from ..evaluation.consistency import LabelledImage, compute_temporal_consistency
from ..io.class_loading import load_classes
from ..io.classes import ClassSetSource
from ..io.clips import Clip, estimate_frame_count
from ..io.keyframe_labels import find_labelled_clips
from ..io.label_formats import LabelFormatSource
from ..io.label_sources import LabelRecord
from ..utils.console import create_progress_bar
from ..utils.errors import InputError, raise_errors


def consistency(
    predictions: str | Path,
    frames: str | Path,
    classes: ClassSetSource,
    label_format: LabelFormatSource = None,
) -> Report:
    """Compute the temporal consistency: how well each frame's label agrees with the next frame's.

    Args:
        predictions: A label for every frame.
        frames: A video, or a directory of frames or videos.
        classes: A built-in class set, a class file, or labels that name their classes.
        label_format: What the values in the masks mean.
    """
    class_set = load_classes(classes)
    clips, labels = find_labelled_clips(Path(frames), Path(predictions), class_set, label_format)

    def read_clip(clip: Clip, clip_labels: dict[int, LabelRecord]) -> Iterator[LabelledImage]:
        errors: list[str] = []
        for frame in clip.decode_frames(errors):
            if frame.index not in clip_labels:
                raise InputError(f"The frame '{frame.name}' has no label in {predictions}.")
            label = frame.read_label(clip_labels[frame.index])
            progress.advance(task)
            yield frame.image, label
        raise_errors(errors)

    with create_progress_bar() as progress:
        task = progress.add_task("Scoring", total=estimate_frame_count(clips))
        scores = compute_temporal_consistency(map(read_clip, clips, labels), class_set)
    return Report({Path(frames).resolve().name: scores})
