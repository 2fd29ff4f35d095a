"""Clips: the frames of a video or of an image sequence, decoded in order."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, count, islice
from pathlib import Path

import numpy as np

from ..utils.errors import InputError, collect_errors, raise_errors
from .frame_index import FrameIndex
from .frame_names import get_video_frame_name, group_sequences
from .images import describe_size_mismatch, encode_jpeg, read_image
from .label_sources import LabelRecord
from .videos import convert_to_rgb, decode_video, is_video, read_header_frame_count


@dataclass(frozen=True)
class DecodedFrame:
    """One frame of a clip.

    Attributes:
        name: The relative path, without a suffix, of the frame's files in an output directory.
        index: The frame's index in its clip.
        seconds: The presentation time in a video; None for an image.
        file: The image or video file.
        image: The (H, W, 3) uint8 RGB pixels.
    """

    name: str
    index: int
    seconds: float | None
    file: Path
    image: np.ndarray

    def _check_size(self, path: Path, values: np.ndarray) -> np.ndarray:
        if mismatch := describe_size_mismatch(self.file, self.image, path, values):
            raise InputError(mismatch)
        return values

    def read_map(self, read: Callable[[Path], np.ndarray], path: Path) -> np.ndarray:
        """Return `read(path)`, such as a depth map, which must have the frame's size."""
        return self._check_size(path, read(path))

    def read_label(self, label: LabelRecord) -> np.ndarray:
        """Return the (H, W) class indices of `label`, which must have the frame's size."""
        height, width = self.image.shape[:2]
        return self._check_size(label.path, label.read((height, width)))

    def encode_jpeg(self) -> bytes:
        """Return the frame as a JPEG file, without recompressing one."""
        is_jpeg = self.file.suffix.lower() in (".jpg", ".jpeg")
        return self.file.read_bytes() if is_jpeg else encode_jpeg(self.image)


@dataclass(frozen=True)
class Clip:
    """A video, or image files in playback order.

    Attributes:
        files: Maps the video's name, or each frame's name, to its file.
        span: The indices of the frames to read.
    """

    files: dict[str, Path]
    span: range = range(sys.maxsize)

    @property
    def name(self) -> str:
        return next(iter(self.files))

    @property
    def video(self) -> Path | None:
        path = self.files[self.name]
        return path if is_video(path) else None

    def estimate_frame_count(self) -> int | None:
        """Return the number of images, or the frame count in the video's header if it has one."""
        return read_header_frame_count(self.video) if self.video else len(self.files)

    def list_frame_locations(self) -> Iterator[tuple[str, Path, int | None]]:
        """Yield each frame's name, file and index in its video. A video is decoded, up to any damage."""
        video = self.video
        if video is None:
            yield from ((name, path, None) for name, path in self.files.items())
            return
        with suppress(InputError):
            for index, _ in enumerate(decode_video(video)):
                yield get_video_frame_name(self.name, index), video, index

    def decode_frames(
        self, errors: list[str], start: int = 0, is_selected: Callable[[int], bool] = lambda _: True
    ) -> Iterator[DecodedFrame]:
        """Decode the frames of `span` from the index `start` on.

        Args:
            errors: Receives a message for each unreadable image, which is skipped, or for the damage that
                ends a video.
            is_selected: Takes a frame index, and returns whether to yield the frame.
        """
        start = max(start, self.span.start)
        stop = self.span.stop
        if start >= stop:
            return
        if video := self.video:
            with collect_errors(errors):
                for index, (video_frame, seconds) in islice(enumerate(decode_video(video)), start, stop):
                    if is_selected(index):
                        name = get_video_frame_name(self.name, index)
                        yield DecodedFrame(name, index, seconds, video, convert_to_rgb(video_frame))
            return
        for index, (name, path) in islice(enumerate(self.files.items()), start, stop):
            with collect_errors(errors):
                if is_selected(index):
                    yield DecodedFrame(name, index, None, path, read_image(path))


def estimate_frame_count(clips: Iterable[Clip]) -> int | None:
    """Return the total for a progress bar, or None if a video's header has no frame count."""
    counts = [clip.estimate_frame_count() for clip in clips]
    return None if None in counts else sum(filter(None, counts))


def read_first_frame(clips: Iterable[Clip]) -> DecodedFrame:
    """Return the first readable frame. If there is none, raise the errors of all files."""
    errors: list[str] = []
    for clip in clips:
        for frame in clip.decode_frames(errors):
            return frame
    raise_errors(errors)
    raise InputError("The input holds no frames.")


def count_frames(clips: Iterable[Clip]) -> int:
    """Return the number of frames. Only videos whose header has no frame count are decoded."""
    return sum(clip.estimate_frame_count() or sum(1 for _ in clip.list_frame_locations()) for clip in clips)


def compute_shard_ranges(clips: Sequence[Clip], shard_index: int, shard_count: int) -> list[range]:
    """Return each clip's frame indices in one of `shard_count` equal shards of all frames.

    A range that reaches the end of a clip is unbounded, since a video may be longer than its header states.
    """
    lengths = [count_frames([clip]) if shard_count > 1 else 0 for clip in clips]
    shard_start = sum(lengths) * shard_index // shard_count
    is_last_shard = shard_index + 1 == shard_count
    shard_stop = sys.maxsize if is_last_shard else sum(lengths) * (shard_index + 1) // shard_count
    ranges = []
    for offset, length in zip(accumulate(lengths, initial=0), lengths, strict=False):
        stop = sys.maxsize if offset + length < shard_stop else max(0, shard_stop - offset)
        ranges.append(
            range(max(0, shard_start - offset), stop) if shard_start <= offset + length else range(0)
        )
    return ranges


def sample_frames_evenly(
    clips: Sequence[Clip], max_count: int, errors: list[str]
) -> Iterator[tuple[Clip, DecodedFrame]]:
    """Yield about `max_count` evenly spaced frames with their clips, or all frames if there are fewer."""
    total = max(1, count_frames(clips))
    counter = count()

    def is_sampled(_: int) -> bool:
        return next(counter) * max_count % total < max_count

    for clip in clips:
        for frame in clip.decode_frames(errors, 0, is_sampled):
            yield clip, frame


def find_clips(source: Path, exclude: Sequence[Path] = ()) -> list[Clip]:
    """Return the clips of an image, a video or a directory of them, and warn of skipped files.

    Args:
        exclude: Files and directories to leave out.
    """
    index = FrameIndex.scan(source, exclude)
    index.skipped.warn()
    return build_clips(index.images, index.videos)


def build_clips(images: Mapping[str, Path], videos: Mapping[str, Path] | None = None) -> list[Clip]:
    """Group `images` into sequences, and append a clip for each of `videos`. Both are keyed by name."""
    videos = {**(videos or {}), **{n.removesuffix("/"): p for n, p in images.items() if is_video(p)}}
    images = {name: path for name, path in images.items() if not is_video(path)}
    sequences = [Clip({name: images[name] for name in names}) for names in group_sequences(images)]
    return [*sequences, *(Clip({name: path}) for name, path in videos.items())]
