"""Schemas of a label set's `manifest.json` and `frames.jsonl`."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field, StrictBool

from ...utils.errors import InputError
from .base import FORMAT_VERSION, MAX_JSON_BYTES, Schema, check_format_version
from .json_lines import parse_record

MANIFEST_KIND = "dalab label set"
MANIFEST_NAME = "manifest.json"
FRAME_LIST_NAME = "frames.jsonl"
LABEL_SET_ENTRIES = (
    "images",
    "labels",
    "confidence",
    "overlay.mp4",
    FRAME_LIST_NAME,
    ".progress",
    MANIFEST_NAME,
)
MAX_SHARD_COUNT = 4096


class FrameEntry(Schema):
    """One line of the frame list."""

    clip_index: int = Field(alias="clip", ge=0)
    name: str
    index: int = Field(ge=0)
    seconds: float | None
    starts_scene: bool = Field(False, alias="cut")
    is_keyframe: bool = Field(False, alias="key")
    is_labelled: StrictBool = Field(alias="labelled")


class ClassCoverage(Schema):
    """A class's pixel count before and after thresholding, and its threshold from 0 to 255."""

    pixel_count: int = Field(alias="pixels")
    kept_pixel_count: int = Field(alias="kept")
    threshold_level: int = Field(alias="least_confidence", ge=0, le=255)


class LabelSetManifest(Schema):
    """The job that writes a label set. The first pass sets `coverage`, and the second `frame_count`."""

    kind: str = MANIFEST_KIND
    format: int = FORMAT_VERSION
    complete: StrictBool
    job: dict[str, Any]
    classes: dict[str, Any]
    errors: list[str] = Field(alias="faults")
    shard_count: int = Field(1, alias="shares", ge=1, le=MAX_SHARD_COUNT)
    coverage: dict[str, ClassCoverage] | None = None
    frame_count: int | None = Field(default=None, alias="frames")


def read_label_set_manifest(directory: Path) -> LabelSetManifest | None:
    """Return the manifest in `directory`, or None if there is none or it is another program's."""
    path = directory / MANIFEST_NAME
    if not path.is_file():
        return None
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"it is larger than the {MAX_JSON_BYTES >> 20} MB allowed")
        text = path.read_bytes()
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        if (directory / FRAME_LIST_NAME).exists():
            raise InputError(f"{path} is damaged: {error}") from error
        return None
    if not isinstance(content, dict) or content.get("kind") != MANIFEST_KIND:
        return None
    check_format_version(content.get("format"), path)
    manifest = parse_record(text, LabelSetManifest, path)
    if manifest.complete and (manifest.coverage is None or manifest.frame_count is None):
        raise InputError(f"{path} is damaged: 'complete' is true, but 'coverage' or 'frames' is missing.")
    return manifest
