"""File reading and field parsing that the annotation formats share."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from .geometry import ShapeError
from .records import AnnotatedFrame, AnnotationSet

MAX_ANNOTATION_BYTES = 2**30
BOX_WITHOUT_POLYGON = "box without a polygon"
MISSING_IMAGE_SIZE = "missing image size (the actual size is used)"
# What indexing and converting a parsed document raises if a field is missing or has the wrong type.
FIELD_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError)


def read_file_bytes(path: Path, max_bytes: int) -> bytes:
    """Return the content of `path`, or raise `InputError` if it is unreadable or too large."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the {max_bytes >> 20:,} MB allowed.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def skip_invalid_element(skipped: Counter[str], element_name: str) -> Iterator[None]:
    """Count a failure to parse one element in `skipped`, and continue after the block."""
    try:
        yield
    except ShapeError as error:
        skipped[str(error)] += 1
    except FIELD_ERRORS:
        skipped[f"{element_name} with a missing or invalid field"] += 1


def parse_class_name(value: Any) -> str:
    """Return a class name, with `_background_` as `background` and `__ignore__` as `ignore`."""
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ShapeError("element without a class name")
    name = str(value).strip()
    reserved_name = name.strip("_").lower()
    return reserved_name if reserved_name in ("background", "ignore") else name


def parse_image_path(value: str) -> str:
    """Return a relative POSIX path, without a drive letter, a URL scheme or `..`."""
    parts = [part for part in value.replace("\\", "/").split("/") if part.strip(".") and part[-1] != ":"]
    if not parts:
        raise ShapeError("image without a file name")
    return "/".join(parts)


def parse_image_size(width: Any, height: Any, skipped: Counter[str]) -> tuple[int | None, int | None]:
    """Return (width, height), or (None, None) and count it in `skipped` unless both are positive numbers."""
    try:
        size = (int(float(width)), int(float(height)))
    except FIELD_ERRORS:
        size = (0, 0)
    if min(size) > 0:
        return size
    skipped[MISSING_IMAGE_SIZE] += 1
    return None, None


def get_longer_side(frame: AnnotatedFrame) -> int | None:
    """Return the longer side of the frame's stated size, or None."""
    return max(frame.width or 0, frame.height or 0) or None


def get_relative_stem(path: Path, directory: Path) -> str:
    """Return the POSIX path of an annotation file relative to `directory`, without its suffix."""
    return path.relative_to(directory).with_suffix("").as_posix()


def remove_duplicate_frames(annotations: AnnotationSet) -> None:
    """Keep one frame for each image path. An image that is annotated more than once is an error."""
    frames_by_path = defaultdict(list)
    for frame in annotations.frames:
        frames_by_path[frame.image_path].append(frame)
    annotations.frames = []
    for image_path, frames in frames_by_path.items():
        annotated_frames = [frame for frame in frames if frame.is_annotated]
        frame = (annotated_frames or frames)[0]
        if len(annotated_frames) > 1:
            frame.is_annotated = False
            annotations.errors.append(
                f"{annotations.origin}: image '{image_path}' is listed {len(frames)} times. "
                "Give each image a unique file name."
            )
        annotations.frames.append(frame)
