"""A label set: the directory that `dalab propagate` and `dalab pseudo-label` write. It holds data only."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..utils.errors import InputError
from ..utils.files import write_json
from .output_directory import OutputDirectory, list_file_names
from .schemas.json_lines import read_json_lines
from .schemas.label_set import (
    FRAME_LIST_NAME,
    LABEL_SET_ENTRIES,
    MANIFEST_NAME,
    FrameEntry,
    LabelSetManifest,
    read_label_set_manifest,
)

FRAME_FILE_SUFFIXES = {"images": ".jpg", "labels": ".png", "confidence": ".png"}
OVERLAY_NAME = "overlay.mp4"
PROGRESS_DIRECTORY_NAME = ".progress"  # each shard's frame list and errors, until the job is finished


class FrameList:
    """A file with a line for each frame, which is appended once the frame's files are complete."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __iter__(self) -> Iterator[FrameEntry]:
        if self.path.exists():
            yield from read_json_lines(self.path, FrameEntry)

    def append(self, entry: FrameEntry) -> None:
        """Add a line for `entry`."""
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry.model_dump(by_alias=True)) + "\n")

    def truncate(self, frame_count: int | None = None) -> None:
        """Remove an incomplete last line, and all lines after the first `frame_count`."""
        with self.path.open("a+b") as file:
            file.seek(0)
            line_lengths = [len(line) for line in file if line.endswith(b"\n")]
            file.truncate(sum(line_lengths[:frame_count]))


class LabelSet:
    """The files of the label set in the directory `path`.

    Attributes:
        images, labels: The subdirectories that a dataset reads.
        output: The record of the files written. Both commands share it, since either replaces the other's.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.images = self.path / "images"
        self.labels = self.path / "labels"
        self.frame_list = FrameList(self.path / FRAME_LIST_NAME)
        self.output = OutputDirectory(self.path, "label-set")

    def list_entry_paths(self) -> list[Path]:
        """Return the paths of the set's top-level files and subdirectories."""
        return [self.path / name for name in LABEL_SET_ENTRIES]

    def check_no_path_overlap(self, *input_paths: str | Path) -> None:
        """Raise `InputError` if one of `input_paths` is, or is inside, a file or subdirectory of the set."""
        own_paths = {path.resolve() for path in self.list_entry_paths()}
        for input_path in input_paths:
            resolved_path = Path(input_path).resolve()
            if not own_paths.isdisjoint([resolved_path, *resolved_path.parents]):
                raise InputError(f"{input_path} would be overwritten by the output. Choose another `out`.")

    def get_file_names(self, frame_name: str) -> list[str]:
        """Return the names, relative to `path`, of a frame's image, label and confidence map."""
        if Path(frame_name).is_absolute() or ".." in Path(frame_name).parts or "\0" in frame_name:
            raise InputError(f"{self.frame_list.path} names the frame {frame_name!r}, outside the set.")
        return [f"{directory}/{frame_name}{suffix}" for directory, suffix in FRAME_FILE_SUFFIXES.items()]

    def get_file_paths(self, frame_name: str) -> list[Path]:
        """Return the paths of a frame's image, label and confidence map."""
        return [self.path / name for name in self.get_file_names(frame_name)]

    def list_frame_files(self, entry: FrameEntry) -> list[str]:
        """Return the names of the files that a listed frame has. An unlabelled one has no image."""
        names = self.get_file_names(entry.name)
        return names if entry.is_labelled else names[1:]

    def read_manifest(self) -> dict[str, Any] | None:
        """Return the validated manifest under its stored keys, or None if the directory is no label set."""
        manifest = read_label_set_manifest(self.path)
        return manifest.model_dump(by_alias=True, exclude_none=True) if manifest else None

    def write_manifest(self, manifest: LabelSetManifest | dict[str, Any]) -> None:
        """Replace the manifest."""
        content = LabelSetManifest.model_validate(manifest).model_dump(by_alias=True)
        with self.output.write_file(MANIFEST_NAME) as path:
            write_json(path, {key: value for key, value in content.items() if value is not None})

    def find_missing_file(self) -> Path | None:
        """Return the first file of a listed frame that does not exist, or None."""
        paths = (self.path / name for entry in self.frame_list for name in self.list_frame_files(entry))
        return next((path for path in paths if not path.exists()), None)

    def adopt_legacy_files(self) -> None:
        """If the set has no record, as after version 0.1.0, adopt the files that its job may have written."""
        manifest = read_label_set_manifest(self.path)
        if manifest is None or self.output.read_record():
            return
        names = [MANIFEST_NAME, FRAME_LIST_NAME, OVERLAY_NAME]
        if manifest.complete:
            names += [name for entry in self.frame_list for name in self.list_frame_files(entry)]
        else:  # files are written before they are listed
            for directory, suffix in {**FRAME_FILE_SUFFIXES, PROGRESS_DIRECTORY_NAME: ""}.items():
                names += [
                    name
                    for name in list_file_names(self.path / directory, self.path)
                    if name.endswith(suffix)
                ]
        self.output.adopt_files(names)

    def clear(self) -> None:
        """Delete the set, but not the user's other files. Raise `InputError` first if a file was edited."""
        with self.output.lock():
            self.adopt_legacy_files()
            self.output.clear()
