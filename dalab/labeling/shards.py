"""A label set's first pass, in shards that processes label independently and can resume."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
from mmengine.dist import is_main_process
from pydantic import RootModel

from ..io.classes import ClassSet
from ..io.clips import Clip, compute_shard_ranges, estimate_frame_count
from ..io.images import decode_image, read_image
from ..io.label_set import PROGRESS_DIRECTORY_NAME, FrameList, LabelSet
from ..io.masks import MaskReader, write_label
from ..io.schemas.json_lines import parse_record
from ..io.schemas.label_set import FRAME_LIST_NAME, FrameEntry
from ..utils.concurrency import map_in_threads
from ..utils.console import create_progress_bar, message_console
from ..utils.errors import InputError
from ..utils.files import write_json
from ..video.tracks import TrackedFrame
from .thresholds import count_confidence, create_empty_counts


@dataclass(frozen=True)
class LabelledFrame:
    """A frame with its result.

    Attributes:
        label, confidence: (H, W) uint8 class indices, and confidence from 0 to 255.
        jpeg: The image to train on, or None if no pixel has a label.
    """

    tracked: TrackedFrame
    label: np.ndarray
    confidence: np.ndarray
    jpeg: bytes | None


# Takes a clip, the frame index to start at and a list to add errors to. Yields the frames in order.
ClipLabeller = Callable[[Clip, int, list[str]], Iterator[LabelledFrame]]


class FrameFiles:
    """Writes and reads the image, label and confidence map of a label set's frames."""

    def __init__(self, label_set: LabelSet, classes: ClassSet) -> None:
        self.label_set = label_set
        self.classes = classes
        self._mask_reader = MaskReader(classes)

    def save_frame(self, labelled: LabelledFrame) -> tuple[LabelledFrame, np.ndarray]:
        """Write the frame's files, and return it with its confidence counts."""
        frame_name = labelled.tracked.frame.name
        image_name, _, confidence_name = self.label_set.get_file_names(frame_name)
        self.save_label(frame_name, labelled.label)
        if labelled.jpeg is not None:
            with self.label_set.output.write_file(image_name) as path:
                path.write_bytes(labelled.jpeg)
        with self.label_set.output.write_file(confidence_name) as path:
            cv2.imencode(".png", labelled.confidence)[1].tofile(path)
        return labelled, count_confidence(labelled.label, labelled.confidence)

    def save_label(self, frame_name: str, label: np.ndarray) -> None:
        """Write (H, W) class indices as the frame's label file."""
        with self.label_set.output.write_file(self.label_set.get_file_names(frame_name)[1]) as path:
            write_label(path, label, self.classes)

    def read_maps(self, entry: FrameEntry) -> tuple[np.ndarray, np.ndarray]:
        """Return the frame's (H, W) class indices and confidence."""
        _, label_path, confidence_path = self.label_set.get_file_paths(entry.name)
        return self._mask_reader(label_path), decode_image(confidence_path, cv2.IMREAD_GRAYSCALE)

    def read_counts(self, entry: FrameEntry) -> tuple[FrameEntry, np.ndarray | None]:
        """Return the entry with its confidence counts, or with None if a file is unreadable."""
        try:
            if entry.is_labelled:
                read_image(self.label_set.get_file_paths(entry.name)[0])
            return entry, count_confidence(*self.read_maps(entry))
        except InputError:  # a power failure can lose files that were already listed
            return entry, None


def _stop_at_index(frames: Iterator[LabelledFrame], stop_index: int) -> Iterator[LabelledFrame]:
    for labelled in frames:
        if labelled.tracked.frame.index >= stop_index:
            return
        yield labelled


class Shard:
    """One of `shard_count` equal parts of all frames. A single shard fills the set's own frame list.

    Attributes:
        state_names: The names of the shard's frame list and error file.
    """

    def __init__(self, frame_files: FrameFiles, index: int, shard_count: int) -> None:
        self.frame_files = frame_files
        self.label_set = frame_files.label_set
        self.index = index
        self.shard_count = shard_count
        list_name = f"{PROGRESS_DIRECTORY_NAME}/{index}.jsonl" if shard_count > 1 else FRAME_LIST_NAME
        self._error_file_name = f"{PROGRESS_DIRECTORY_NAME}/{index}.json"
        self.state_names = [list_name, self._error_file_name]
        self.frame_list = FrameList(self.label_set.path / list_name)

    def read_errors(self) -> list[str]:
        """Return the messages about damaged input that the shard has stored."""
        path = self.label_set.path / self._error_file_name
        return parse_record(path.read_bytes(), RootModel[list[str]], path).root if path.exists() else []

    def _write_errors(self, errors: list[str]) -> None:
        with self.label_set.output.write_file(self._error_file_name) as path:
            write_json(path, errors)

    def _recover_progress(self) -> tuple[np.ndarray, int, FrameEntry | None]:
        """Return the confidence counts, the number and the last of the frames that are already complete."""
        counts = create_empty_counts()
        frame_count = 0
        last_entry = None
        self.frame_list.path.parent.mkdir(exist_ok=True)
        self.frame_list.truncate()
        for entry, frame_counts in map_in_threads(self.frame_files.read_counts, self.frame_list):
            if frame_counts is None:
                break
            counts += frame_counts
            frame_count += 1
            last_entry = entry
        for entry in islice(self.frame_list, frame_count, None):  # their files may be damaged or edited
            self.label_set.output.adopt_files(self.label_set.list_frame_files(entry))
        self.frame_list.truncate(frame_count)
        return counts, frame_count, last_entry

    def label_frames(self, clips: Sequence[Clip], label_clip: ClipLabeller) -> np.ndarray:
        """Label the shard's remaining frames, and return the confidence counts of all its frames."""
        counts, finished_count, last_entry = self._recover_progress()
        if finished_count:
            message_console.print(f"Continuing after {finished_count} frames in {self.label_set.path}")
        errors = self.read_errors()
        stored_error_count = 0
        total_count = estimate_frame_count(clips)
        frame_ranges = compute_shard_ranges(clips, self.index, self.shard_count)
        with create_progress_bar(is_main_process()) as progress_bar:
            shard_size = total_count // self.shard_count if total_count else None
            task = progress_bar.add_task("Labelling", total=shard_size, completed=finished_count)
            for clip_index in range(last_entry.clip_index if last_entry else 0, len(clips)):
                start_index = frame_ranges[clip_index].start
                stop_index = frame_ranges[clip_index].stop
                if last_entry and clip_index == last_entry.clip_index:
                    start_index = max(start_index, last_entry.index + 1)
                if start_index >= stop_index:
                    continue
                frames = _stop_at_index(label_clip(clips[clip_index], start_index, errors), stop_index)
                for labelled, frame_counts in map_in_threads(self.frame_files.save_frame, frames):
                    if len(errors) > stored_error_count:
                        stored_error_count = len(errors)
                        self._write_errors(errors)
                    self.frame_list.append(_build_entry(labelled, clip_index))
                    counts += frame_counts
                    progress_bar.advance(task)
        self._write_errors(errors)
        return counts


def _build_entry(labelled: LabelledFrame, clip_index: int) -> FrameEntry:
    tracked = labelled.tracked
    return FrameEntry(
        clip=clip_index,
        name=tracked.frame.name,
        index=tracked.frame.index,
        seconds=tracked.frame.seconds,
        cut=tracked.starts_scene,
        key=tracked.keyframe_data is not None,
        labelled=labelled.jpeg is not None,
    )
