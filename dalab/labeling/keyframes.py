"""Validating keyframe labels, and propagating them along a clip."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np

from ..io.clips import Clip, DecodedFrame
from ..io.label_sources import LabelRecord
from ..ops import IGNORE_INDEX
from ..ops.confusion import count_values
from ..utils.concurrency import map_in_threads
from ..utils.errors import collect_errors, raise_errors
from ..video.flow import FlowEstimator
from ..video.tracks import Tracker
from .propagation import PROPAGATION_PIXEL_COUNT, KeyframeLabel, label_frame
from .shards import LabelledFrame

ClipKeyframes = Mapping[int, LabelRecord]  # by frame index


def _find_labels_past_end(clip: Clip, keyframes: ClipKeyframes) -> list[str]:
    """Return an error for each keyframe that an undamaged video does not reach."""
    if max(keyframes) < (clip.estimate_frame_count() or 0):
        return []
    decoding_errors: list[str] = []
    frame_count = sum(1 for _ in clip.decode_frames(decoding_errors))
    if decoding_errors:
        return []
    return [
        f"{record.title} is past the end of {clip.video}, frames 0 to {frame_count - 1}."
        for index, record in keyframes.items()
        if index >= frame_count
    ]


def count_keyframe_pixels(
    clips: Sequence[Clip], keyframe_labels: Sequence[ClipKeyframes], class_count: int
) -> np.ndarray:
    """Read every keyframe label, and return the pixel counts of each class and, last, of ignore.

    Raises:
        InputError: For all labels that are unreadable, have another size than their frame, or have no frame.
    """
    errors: list[str] = []
    pixel_counts = np.zeros(256, np.int64)
    for clip, keyframes in zip(clips, keyframe_labels, strict=True):
        first_frames = []
        if clip.video and keyframes:
            first_frames = list(islice(clip.decode_frames(errors), 1))  # a video's frames have one size
            errors += _find_labels_past_end(clip, keyframes)
        image_files = list(clip.files.items())
        for index, record in keyframes.items():
            frames = first_frames if clip.video else Clip(dict([image_files[index]])).decode_frames(errors)
            for frame in frames:
                with collect_errors(errors):
                    pixel_counts += count_values([frame.read_label(record)])
    raise_errors(errors)
    return pixel_counts[[*range(class_count), IGNORE_INDEX]]


class LabelPropagator:
    """Labels clips from their keyframes' labels.

    Args:
        keyframe_labels: For each of `clips`, its labels by frame index.
        reach: How many frames a label is propagated in each direction.
        joint: See `warp_jointly`.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        keyframe_labels: Sequence[ClipKeyframes],
        flow_estimator: FlowEstimator,
        reach: int,
        joint: bool,
    ) -> None:
        self.keyframes_by_clip = dict(zip(map(id, clips), keyframe_labels, strict=True))
        self.tracker = Tracker(flow_estimator, PROPAGATION_PIXEL_COUNT, reach, between_keyframes=True)
        self.reach = reach
        self.joint = joint

    def label_clip(self, clip: Clip, start_index: int, errors: list[str]) -> Iterator[LabelledFrame]:
        """Yield the clip's frames from `start_index` on. A damaged file adds to `errors`."""
        keyframes = self.keyframes_by_clip[id(clip)]
        # No track passes a keyframe, so decoding need not start before the last one that is finished.
        previous_keyframe = max((index for index in keyframes if index < start_index), default=0)
        first_index = max(
            self.tracker.get_restart_index(start_index),
            self.tracker.get_restart_index(previous_keyframe + self.reach),
        )
        pending_records = {index: record for index, record in keyframes.items() if index >= first_index}
        initial_error_count = len(errors)

        def load_keyframe(frame: DecodedFrame, starts_scene: bool) -> KeyframeLabel | None:
            if frame.index in pending_records:
                with collect_errors(errors):
                    return KeyframeLabel(frame.image, frame.read_label(pending_records.pop(frame.index)))
            return None

        tracked_frames = self.tracker.track_frames(clip.decode_frames(errors, first_index), load_keyframe)
        remaining_frames = (tracked for tracked in tracked_frames if tracked.frame.index >= start_index)
        yield from map_in_threads(partial(label_frame, joint=self.joint), remaining_frames)
        if len(errors) == initial_error_count:
            errors += [
                f"{record.title} labels a frame past the end of {clip.video}."
                for record in pending_records.values()
            ]
