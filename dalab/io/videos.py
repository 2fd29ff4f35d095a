"""Decoding video files. A frame's index counts from 0 in display order."""

import json
import os
import threading
from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from ..utils.files import write_json
from .cache import compute_file_key, get_cache_directory
from .images import check_frame_size
from .tone_mapping import HDR_TRANSFERS, tone_map_to_sdr

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".f4v", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".mts", ".m2ts", ".ts", ".mxf", ".ogv", ".dv", ".y4m"),
}
# FFmpeg goes by content, and would follow a playlist that is named like a video to other files or hosts.
CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,m4v,asf,flv,mxf,ogg,dv,yuv4mpegpipe"
MAX_HEADER_BYTES = 256  # between two packets of an intact Matroska file
BT2020_PRIMARIES = 9  # as ITU-T H.273 numbers them

VideoFrame = Any  # an `av.VideoFrame`: decoded, but not yet converted to RGB


def is_video(path: Path) -> bool:
    """Return whether `path` has the suffix of a supported video container."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def convert_to_rgb(frame: VideoFrame) -> np.ndarray:
    """Return a decoded frame as (H, W, 3) uint8 SDR RGB, rotated and flipped as a player shows it."""
    if frame.color_trc in HDR_TRANSFERS:
        signal = frame.to_ndarray(format="rgb48le")
        pixels = tone_map_to_sdr(signal, frame.color_trc, frame.color_primaries == BT2020_PRIMARIES)
    else:
        pixels = frame.to_ndarray(format="rgb24")
    if display_matrix := frame.side_data.get("DISPLAYMATRIX"):
        # A player shows the pixel (x, y) at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(display_matrix), np.int32)[:5].tolist()
        is_transposed = abs(b) > abs(a)
        if is_transposed:
            pixels = pixels.swapaxes(0, 1)
        if (b if is_transposed else d) < 0:
            pixels = pixels[::-1]
        if (c if is_transposed else a) < 0:
            pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels)


@contextmanager
def _open_video_stream(path: Path) -> Iterator[Any]:
    import av

    options = {"format_whitelist": CONTAINERS}
    with av.open(str(path.resolve()), container_options=options) as container:
        if not container.streams.video:
            raise InputError(f"{path} holds no video stream.")
        stream: Any = container.streams.best("video")
        if stream.codec_context is None:
            raise InputError(f"Cannot read {path}: its codec is not supported.")
        check_frame_size(path, stream.codec_context.width, stream.codec_context.height)
        yield stream


def _get_header_duration(stream: Any) -> float:
    """Return the stream's duration in seconds according to the file's header, or 0."""
    if timecode := stream.metadata.get("DURATION"):  # Matroska stores HH:MM:SS
        with suppress(ValueError):
            return sum(float(part) * 60**power for power, part in enumerate(reversed(timecode.split(":"))))
    return float((stream.duration or 0) * stream.time_base)


def read_header_frame_count(path: Path) -> int | None:
    """Return the frame count in the file's header, or None. It is only exact enough for a progress bar."""
    import av

    try:
        with _open_video_stream(path) as stream:
            return stream.frames or round(_get_header_duration(stream) * (stream.average_rate or 0)) or None
    except (av.FFmpegError, InputError):
        return None


def _demux_packets(stream: Any) -> Iterator[tuple[Any, int]]:
    """Yield the stream's packets, each with the number of bytes that the demuxer skipped before it.

    The Matroska demuxer silently resumes at the next cluster after corrupt data, which would renumber
    the frames.
    """
    is_matroska = "matroska" in stream.container.format.name
    end_offset = None
    skipped_byte_count = 0
    for packet in stream.container.demux():
        if is_matroska and packet.pos is not None:
            skipped_byte_count = max(skipped_byte_count, packet.pos - (end_offset or packet.pos))
            end_offset = max(end_offset or 0, packet.pos) + packet.size
        if packet.stream is stream:
            yield packet, skipped_byte_count
            skipped_byte_count = 0


def decode_video(path: Path, strict: bool = True) -> Iterator[tuple[VideoFrame, float | None]]:
    """Yield every frame in display order, with its time in seconds from the first frame.

    Args:
        path: The video file.
        strict: Whether the decoder raises on corrupt data. Otherwise it conceals the error, and labels
            would describe an invented image.

    Raises:
        InputError: At the first frame that is corrupt or missing, after the earlier ones were yielded.
    """
    import av

    frame_count = 0
    start_time = None
    end_time = 0.0

    def build_error(cause: str) -> InputError:
        return InputError(f"Cannot read {path} from frame {frame_count} on: {cause}.")

    try:
        with _open_video_stream(path) as stream:
            if strict:
                stream.codec_context.options = {"err_detect": "explode"}
            period = float(1 / (stream.average_rate or 25))
            for packet, skipped_byte_count in _demux_packets(stream):
                if packet.is_corrupt:
                    raise build_error("the file is truncated or corrupt")
                timestamp = packet.dts if packet.pts is None else packet.pts
                if timestamp is not None:
                    follows_gap = timestamp * stream.time_base > end_time + period / 2
                    if skipped_byte_count > MAX_HEADER_BYTES and follows_gap:
                        raise build_error(f"{skipped_byte_count:,} bytes are unreadable")
                    end_time = max(end_time, float((timestamp + (packet.duration or 0)) * stream.time_base))
                # An empty packet ends the file, and would flush frames that follow missing ones.
                elif not packet.size and 0 < end_time < _get_header_duration(stream) - 4 * period:
                    duration = _get_header_duration(stream)
                    raise build_error(f"it ends at {end_time:.1f} of {duration:.1f} seconds")
                for frame in packet.decode():
                    if frame.is_corrupt:
                        raise build_error("the frame is corrupt")
                    if not frame_count:  # FFmpeg decodes some colour spaces that it cannot convert
                        frame.to_ndarray(format="rgb24")
                    if start_time is None:
                        start_time = frame.time
                    yield frame, None if frame.time is None else round(frame.time - start_time, 6)
                    frame_count += 1
    except av.FFmpegError as error:
        if frame_count or not strict:
            raise build_error(str(error.strerror)) from error
        # A clip trimmed without re-encoding may start with references to frames that were removed.
        yield from decode_video(path, strict=False)
        return
    if not frame_count:
        raise InputError(f"{path} holds no video frames.")


class VideoFile:
    """Frame-exact random access to a video. The first use of a file decodes it once to index its keyframes.

    Attributes:
        count: The number of frames.
    """

    _decoders = threading.local()  # each thread keeps one decoder open, so that sequential reads are cheap

    def __init__(self, path: Path) -> None:
        self.path = path
        timeline_path = get_cache_directory() / "statistics" / f"{compute_file_key(path, 'timeline')}.json"
        if not timeline_path.exists():
            write_json(timeline_path, self._build_timeline())
        timeline = json.loads(timeline_path.read_text(encoding="utf-8"))
        self.frame_count: int = timeline["count"]
        self._keyframe_indices_by_timestamp: dict[int, int] = dict(timeline["entry_points"])
        self._keyframe_timestamps = list(self._keyframe_indices_by_timestamp)
        self._keyframe_indices = list(self._keyframe_indices_by_timestamp.values())

    def _build_timeline(self) -> dict[str, Any]:
        frames = [(frame.pts, frame.key_frame) for frame, _ in decode_video(self.path)]
        timestamps = [timestamp for timestamp, _ in frames]
        # Only strictly increasing timestamps identify the frame that a seek has reached.
        is_seekable = None not in timestamps and bool(np.all(np.diff(timestamps) > 0))
        keyframes = [(timestamp, index) for index, (timestamp, is_key) in enumerate(frames) if is_key]
        return {"count": len(frames), "entry_points": keyframes if is_seekable else []}

    def _count_keyframes_up_to(self, index: int) -> int:
        return bisect_right(self._keyframe_indices, index)

    def _decode_from(self, index: int) -> Generator[VideoFrame, None, None]:
        import av

        indices_by_timestamp = self._keyframe_indices_by_timestamp
        stop = self._count_keyframes_up_to(index)
        start = max(self._count_keyframes_up_to(0), stop - 2)
        # Some containers seek past the requested keyframe, so the previous keyframe is tried too.
        for timestamp in reversed(self._keyframe_timestamps[start:stop]):
            with _open_video_stream(self.path) as stream:
                frames = stream.container.decode(stream)
                keyframes = (
                    frame for frame in frames if frame.key_frame and frame.pts in indices_by_timestamp
                )
                try:
                    stream.container.seek(timestamp, stream=stream)
                    keyframe = next(keyframes, None)
                except av.FFmpegError:
                    continue
                if keyframe and indices_by_timestamp[keyframe.pts] <= index:
                    yield from islice(
                        chain([keyframe], frames), index - indices_by_timestamp[keyframe.pts], None
                    )
                    return
        yield from (frame for frame, _ in islice(decode_video(self.path), index, None))

    def read(self, index: int) -> np.ndarray:
        """Return frame `index` as (H, W, 3) uint8 RGB."""
        # A forked worker must neither use nor close its parent's decoder, whose threads it lacks.
        process_key = str(os.getpid())
        video, next_index, frames = vars(self._decoders).pop(process_key, (None, 0, None))
        skips_keyframe = self._count_keyframes_up_to(index) > self._count_keyframes_up_to(next_index)
        if video is not self or index < next_index or skips_keyframe:
            next_index = index
            frames = self._decode_from(index)
        frame = next(islice(frames, index - next_index, None), None)
        if frame is None:
            raise InputError(f"{self.path} no longer has a frame {index}.")
        vars(self._decoders)[process_key] = (self, index + 1, frames)
        return convert_to_rgb(frame)
