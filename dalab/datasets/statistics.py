"""The pass over a dataset that validates every frame, counts its classes and fills the cache."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ..io.cache import CacheWriter, compute_cache_key, compute_file_key, get_cache_directory
from ..io.frame_index import FrameRecord
from ..io.thumbnails import compute_thumbnail
from ..ops import IGNORE_INDEX
from ..ops.confusion import count_values
from ..utils.concurrency import map_in_threads
from ..utils.console import create_progress_bar
from ..utils.errors import collect_errors
from ..utils.files import compute_file_hash, write_json
from .frame_reader import DecodedMaps, FrameReader

THUMBNAIL_SIDE = 8
HASH_LENGTH = 32


@dataclass(frozen=True)
class FrameStatistics:
    """What the cache keeps of a valid frame, so that unchanged files are not opened again.

    Attributes:
        entry_sizes: The bytes of each of its cache entries.
        thumbnail: `THUMBNAIL_SIDE` squared grey levels, as hexadecimal digits.
        image_hash, label_hash, depth_hash: Hashes of the content, which do not depend on paths or times.
        pixel_counts: Of each class and then of ignore, at the label's resolution.
        encoding, undecidable_pixel_count: See `DecodedMask`.
    """

    entry_sizes: list[int]
    thumbnail: str
    image_hash: str
    label_hash: str = ""
    depth_hash: str = ""
    pixel_counts: Sequence[int] = ()
    encoding: str = ""
    undecidable_pixel_count: int = 0
    is_label_resized: bool = False


@dataclass(frozen=True)
class DatasetStatistics:
    """The statistics of each valid frame by its index in the dataset, and the errors of the others."""

    frames: dict[int, FrameStatistics]
    errors: list[str]
    class_count: int

    @cached_property
    def pixel_counts(self) -> np.ndarray:
        """(valid labelled frames, classes + 1): the pixels of each class, and then of ignore."""
        rows = [frame.pixel_counts for frame in self.frames.values() if frame.pixel_counts]
        return np.array(rows, np.int64).reshape(-1, self.class_count + 1)


@lru_cache(maxsize=64)
def _compute_video_hash(path: Path, file_key: str) -> str:
    """Hash a video once for all its frames. `file_key` changes with the file."""
    return compute_file_hash(path)


def _compute_image_hash(frame: FrameRecord) -> str:
    if frame.in_video:
        video_hash = _compute_video_hash(frame.image, compute_file_key(frame.image))
        return f"{video_hash[:HASH_LENGTH]}:{frame.in_video[1]}"
    return compute_file_hash(frame.image)[:HASH_LENGTH]


def _measure_frame(
    frame: FrameRecord, decoded: DecodedMaps, reader: FrameReader, entry_sizes: list[int], class_count: int
) -> FrameStatistics:
    statistics = FrameStatistics(
        entry_sizes,
        compute_thumbnail(decoded.maps["image"], THUMBNAIL_SIDE).tobytes().hex(),
        _compute_image_hash(frame),
        depth_hash=compute_file_hash(frame.depth)[:HASH_LENGTH] if frame.depth else "",
    )
    if decoded.mask is None:
        return statistics
    label = np.ascontiguousarray(decoded.maps["label"])
    counts = count_values([reader.remove_bottom(label)]).tolist()
    return replace(
        statistics,
        label_hash=hashlib.sha256(label.data).hexdigest()[:HASH_LENGTH],
        pixel_counts=[*counts[:class_count], counts[IGNORE_INDEX]],
        encoding=decoded.mask.encoding,
        undecidable_pixel_count=decoded.mask.undecidable_pixel_count,
        is_label_resized=decoded.is_label_resized,
    )


def scan_frames(
    frames: Sequence[FrameRecord],
    cache_keys: Sequence[dict[str, str]],
    reader: FrameReader,
    class_count: int,
    title: str,
    writer: CacheWriter | None,
) -> DatasetStatistics:
    """Decode each frame that is new, has changed, or is missing from the cache of `writer`.

    Args:
        cache_keys: The result of `reader.compute_cache_keys` for each frame.
        title: Identifies the dataset in the progress bar and in the cache.
        writer: Stores the reshaped maps. If None, only the statistics are stored.
    """
    is_labelled = any(frame.label for frame in frames)
    path = get_cache_directory() / "statistics" / f"{compute_cache_key(title, is_labelled, 'frames')}.json"
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    stored_count = len(stored)

    def scan_frame(index: int) -> FrameStatistics | list[str]:
        keys = cache_keys[index]
        frame_key = compute_cache_key(keys)
        known = FrameStatistics(**stored[frame_key]) if frame_key in stored else None
        if known and not (
            writer and writer.reserve(dict(zip(keys.values(), known.entry_sizes, strict=True)))
        ):
            return known
        errors: list[str] = []
        with collect_errors(errors):
            decoded = reader.decode(frames[index])
        if errors:
            return errors
        entries = {keys[kind]: values for kind, values in reader.reshape(decoded.maps).items()}
        sizes = {key: values.nbytes for key, values in entries.items()}
        if writer and (known or writer.reserve(sizes)):
            for key, values in entries.items():
                writer.store(key, values)
        statistics = known or _measure_frame(
            frames[index], decoded, reader, list(sizes.values()), class_count
        )
        stored[frame_key] = vars(statistics)
        return statistics

    results = map_in_threads(scan_frame, range(len(frames)))
    valid_frames = {}
    all_errors = []
    try:
        with closing(results), create_progress_bar() as progress:
            description = f"Checking {Path(title).name}"
            for index, result in enumerate(progress.track(results, len(frames), description=description)):
                if isinstance(result, FrameStatistics):
                    valid_frames[index] = result
                else:
                    all_errors += result
    finally:
        if len(stored) > stored_count:
            write_json(path, stored)
    return DatasetStatistics(valid_frames, all_errors, class_count)
