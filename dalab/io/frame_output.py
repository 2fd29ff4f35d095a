"""An output with one PNG for each frame, to which later calls may add the frames of other inputs."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from PIL import Image

from ..utils.console import message_console
from ..utils.errors import InputError
from .clips import Clip
from .content_hash import compute_json_hash
from .output_directory import FileStatus, OutputDirectory, list_file_names
from .schemas.outputs import OutputRecord


def list_existing_frame_files(
    output: OutputDirectory, clips: Sequence[Clip], directory_name: str, suffix: str = ".png"
) -> list[str]:
    """Return the names of the files in a subdirectory of `output` that belong to frames of `clips`.

    For a video that includes every frame recorded for an earlier, longer video of the same name.
    """
    names = []
    for clip in clips:
        if not clip.video:
            candidates = (f"{directory_name}/{name}{suffix}" for name in clip.files)
            names += [name for name in candidates if os.path.lexists(output.resolve_name(name))]
            continue
        prefix = f"{directory_name}/{clip.name}"
        video_directory = output.resolve_name(f"{prefix}/0").parent
        if not video_directory.is_dir():
            continue
        frame_count = clip.estimate_frame_count()
        for file_name in sorted(os.listdir(video_directory)):
            match = re.fullmatch(rf"(\d{{6,}}){re.escape(suffix)}", file_name)
            if match is None:
                continue
            name = f"{prefix}/{file_name}"
            is_past_end = frame_count is not None and int(match[1]) >= frame_count
            if not is_past_end or output.get_status(name) is not FileStatus.FOREIGN:
                names.append(name)
    return names


def describe_kept_result(output: OutputDirectory) -> str:
    """Return the error message for a replacement that was discarded because its input is damaged."""
    return (
        f"{output.path} still holds its previous result, since the new one would lack frames. "
        "Repair or remove the damaged input, or choose another `out`."
    )


class FrameOutput:
    """Writes `<out>/<directory_name>/<frame name>.png`. Use `lock`, then `begin`, `write_frame`, `finish`.

    A call that replaces nothing writes in place. One that replaces something stages all its files.

    Args:
        record: Its first entry is the subdirectory for the frames, and any others are single files that
            each call replaces. With a `model_hash`, the subdirectory holds only that model's results.
        source: The input, as the user gave it.

    Attributes:
        is_staged: Set by `begin`. The other processes of a distributed job copy it from the main one.
    """

    def __init__(self, out: str | Path, record: OutputRecord, source: Path) -> None:
        self.directory = OutputDirectory(out, record.command)
        self.is_staged = False
        self._record = record
        self._directory_name = record.entries[0]
        # The relative path survives moving both, and the absolute one moving the output alone. They are
        # hashed, so that a shared output reveals no path.
        source_paths = (os.path.relpath(source.resolve(), Path(out).resolve()), str(source.resolve()))
        self._source_id = " ".join(compute_json_hash(path)[:16] for path in source_paths)
        self._replaced_names: list[str] = []
        self._backup_names: list[str] = []

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Lock the output. On exit, discard uncommitted files, and the record if it lists no file."""
        with self.directory.lock():
            try:
                yield
            finally:
                self.directory.discard_staging()
                self.directory.reload()
                if not self.directory.list_files():  # which includes adopted files
                    self.directory.clear()

    def adopt_legacy_files(self, is_output: Callable[[Image.Image], bool]) -> None:
        """Adopt the PNGs whose header passes `is_output`, if there is no record, as after version 0.1.0."""
        if self.directory.read_record():
            return
        names = []
        for name in list_file_names(self.directory.path / self._directory_name, self.directory.path):
            try:
                with Image.open(self.directory.path / name, formats=["PNG"]) as image:
                    if is_output(image):
                        names.append(name)
            except (OSError, ValueError, Image.DecompressionBombError):
                continue
        if names:
            self.directory.adopt_files([*names, *self._record.entries[1:]])

    def begin(self, clips: Sequence[Clip], overwrite: bool) -> None:
        """Decide what the frames of `clips` replace.

        Raises:
            InputError: If that is a file of the user's, or anything without `overwrite`.
        """
        directory = self.directory
        stored_record = directory.read_record()
        prefix = f"{self._directory_name}/"
        own_names = [name for name in directory.list_files() if name.startswith(prefix)]
        self._replaced_names = list_existing_frame_files(directory, clips, self._directory_name)
        directory.check_replaceable([*self._replaced_names, *self._record.entries[1:]])
        is_own_directory = own_names and (stored_record or self._replaced_names)
        if not is_own_directory:
            directory.check_no_foreign_files(self._directory_name)

        if own_names and stored_record and stored_record.model_hash != self._record.model_hash:
            directory.check_replaceable(own_names)
            if not overwrite:
                raise InputError(
                    f"{directory.path / self._directory_name} holds the predictions of another model or "
                    "class set. Replace them with `overwrite`, or choose another `out`."
                )
            outdated_names = own_names
        elif overwrite:
            # The files of frames that the source no longer holds are outdated too.
            outdated_names = [
                name for name in directory.list_files(self._source_id) if name.startswith(prefix)
            ]
        else:
            outdated_names = []
        # An edited or unverified file that no frame replaces may be the user's, and stays.
        self._backup_names = [
            name
            for name in sorted(set(outdated_names) - set(self._replaced_names))
            if directory.get_status(name) is FileStatus.UNCHANGED
        ]
        if self._replaced_names and not overwrite:
            raise InputError(
                f"{directory.path / self._replaced_names[0]} exists. "
                "Replace it with `overwrite`, or choose another `out`."
            )

        for name in self._record.entries[1:]:
            if not overwrite and directory.get_status(name) is FileStatus.UNVERIFIED:
                directory.protect_file(name)
                message_console.print(f"Keeping {directory.path / name}, which dalab may not have written.")

        record = self._record
        if directory.has_unverified_files({*self._replaced_names, *self._backup_names}):
            record = record.model_copy(update={"classes": None})  # those files' classes are unknown
        self.is_staged = bool(self._replaced_names or self._backup_names)
        if self.is_staged:
            directory.begin_staging(record)
        else:
            directory.begin(record)

    def get_frame_path(self, frame_name: str) -> Path:
        """Return the path that a frame's file has after `finish`."""
        return self.directory.path / self._directory_name / f"{frame_name}.png"

    def write_frame(self, frame_name: str) -> AbstractContextManager[Path]:
        """Return a context that yields the path to write the frame's PNG to."""
        name = f"{self._directory_name}/{frame_name}.png"
        return self.directory.write_file(name, self.is_staged, self._source_id)

    def finish(self, errors: list[str]) -> None:
        """Commit a replacement, unless `errors` cost it frames of the old result. That adds an error."""
        if not self.is_staged:
            return
        staged_names = set(self.directory.list_staged_files())
        if errors and not (staged_names and staged_names.issuperset(self._replaced_names)):
            errors.insert(0, describe_kept_result(self.directory))
        else:
            self.directory.commit(self._replaced_names, self._backup_names, self._source_id)
