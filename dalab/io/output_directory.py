"""Writing a command's files to a directory, without replacing any that the user wrote or edited.

Each command keeps its state in `<directory>/.dalab/<record_name>/`:

    record.json        the `OutputRecord` of the current result
    files.ndjson       a `FileEntry` for each file written
    journal.*.ndjson   further entries, one journal a process, merged into files.ndjson under the lock
    staged.json        the `OutputRecord` of an unfinished replacement, whose files are in staging/
    commit.ndjson      the steps that install the replacement, which the next lock finishes after a kill

An entry is appended before its file is renamed to its final path, so a kill leaves no unrecorded file.
"""

import json
import os
import shutil
import threading
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from ..utils.console import message_console
from ..utils.errors import InputError
from ..utils.files import compute_file_hash, lock_directory, reject_symlinks, write_atomically, write_json
from .classes import ClassSet
from .schemas.base import Schema, read_json
from .schemas.json_lines import read_json_lines
from .schemas.label_set import LABEL_SET_ENTRIES, MANIFEST_NAME, read_label_set_manifest
from .schemas.outputs import UNHASHED, UNVERIFIED, CommitEntry, FileEntry, OutputRecord

STATE_DIRECTORY_NAME = ".dalab"
LEGACY_PREDICTION_MARKER = ".predicted"  # version 0.1.0 wrote it beside the `labels` of `predict`
RUN_DIRECTORY_ENTRIES = ("pictures", "taught", "stages")


class FileStatus(Enum):
    """How a path relates to a command's record."""

    MISSING = "missing"
    UNCHANGED = "unchanged"
    UNVERIFIED = "unverified"
    EDITED = "edited"
    FOREIGN = "foreign"


def list_file_names(directory: Path, root: Path) -> list[str]:
    """Return the files and symlinks below `directory` as sorted POSIX paths relative to `root`."""
    names = []
    for parent, subdirectories, files in os.walk(directory):
        prefix = Path(parent).relative_to(root).as_posix()
        symlinks = [name for name in subdirectories if os.path.islink(os.path.join(parent, name))]
        names += [f"{prefix}/{name}".removeprefix("./") for name in (*files, *symlinks)]
    return sorted(names)


def _format_line(entry: Schema) -> str:
    return json.dumps(entry.model_dump(exclude_none=True)) + "\n"


def _write_lines(path: Path, entries: Iterable[Schema]) -> None:
    with write_atomically(path, durable=True) as temporary_path, temporary_path.open("w") as file:
        file.writelines(map(_format_line, entries))


def _read_record(path: Path) -> OutputRecord | None:
    return read_json(path, OutputRecord) if path.is_file() else None


class OutputDirectory:
    """The files of one command in a directory. Files are named by POSIX paths relative to it.

    Under `lock`, call `check_replaceable` before the slow work. Then either write in place::

        output.begin(record)
        with output.write_file("labels/a.png") as path: ...

    or keep the old result until the new one is complete::

        output.begin_staging(record)
        with output.write_file("labels/a.png", staged=True) as path: ...
        output.commit(stale_names=old_names)

    Other processes may call `write_file` on their own instances while one holds the lock.

    Args:
        path: The directory. It may be a symlink, but nothing is written through one below it.
        record_name: The command's name. Commands that replace each other's results share one.
    """

    def __init__(self, path: str | Path, record_name: str) -> None:
        self.path = Path(path)
        self.state_directory = self.path / STATE_DIRECTORY_NAME / record_name
        self.staging_directory = self.state_directory / "staging"
        self._temporary_directory = self.state_directory / "temporary"
        self._record_path = self.state_directory / "record.json"
        self._staged_record_path = self.state_directory / "staged.json"
        self._file_list_path = self.state_directory / "files.ndjson"
        self._commit_path = self.state_directory / "commit.ndjson"
        self._journal_path = self.state_directory / f"journal.{uuid.uuid4().hex}.ndjson"
        self._thread_lock = threading.RLock()
        self._loaded_files: dict[str, dict[str, str | None]] | None = None
        self._adopted_names: set[str] = set()
        self._protected_names: set[str] = set()
        self._checked_directories: set[str] = set()
        self._backup_directory: Path | None = None

    # Reading

    def read_record(self) -> OutputRecord | None:
        """Return the record of the current result. Version 0.1.0 wrote none."""
        return _read_record(self._record_path)

    def read_staged_record(self) -> OutputRecord | None:
        """Return the record of an unfinished replacement, if there is one."""
        return _read_record(self._staged_record_path)

    def has_pending_commit(self) -> bool:
        """Return whether a commit was interrupted, so that old and new files are mixed until `lock`."""
        return self._commit_path.exists()

    def _read_entries(self) -> Iterator[FileEntry]:
        for path in self.state_directory.glob("*.ndjson"):
            if path != self._commit_path:
                yield from read_json_lines(path, FileEntry, skip_truncated=True)

    @property
    def _files(self) -> dict[str, dict[str, str | None]]:
        """For each recorded name, the source of each hash that the file may have."""
        with self._thread_lock:
            if self._loaded_files is None:
                files: dict[str, dict[str, str | None]] = {}
                for entry in self._read_entries():
                    files.setdefault(entry.name, {})[entry.hash] = entry.source
                self._loaded_files = files
            return self._loaded_files

    def reload(self) -> None:
        """Discard the cached file list, to see the files that other processes have written since."""
        self._loaded_files = None

    def list_files(self, source: str | None = None) -> list[str]:
        """Return the sorted names of the recorded or adopted files that exist, or only those of `source`.

        A source is a space-separated list of ids. Two sources match if they share an id.
        """
        if source is None:
            names = self._files.keys() | self._adopted_names
        else:
            source_ids = set(source.split())
            names = {
                name
                for name, versions in self._files.items()
                if any(source_ids.intersection(stored.split()) for stored in versions.values() if stored)
            }
        return sorted(name for name in names if os.path.lexists(self.resolve_name(name)))

    def has_files(self) -> bool:
        """Return whether a recorded file exists. This usually reads one line of the file list."""
        return any(os.path.lexists(self.resolve_name(entry.name)) for entry in self._read_entries())

    def has_unverified_files(self, excluded_names: Collection[str] = ()) -> bool:
        """Return whether an adopted file, other than `excluded_names`, is still part of the result."""
        return any(
            name not in excluded_names and self._files.get(name, {}).keys() <= {UNVERIFIED}
            for name in self.list_files()
        )

    def resolve_name(self, name: str) -> Path:
        """Return the path of `name`. Raise if it is outside the directory, or below a symlink or a file."""
        parts = name.replace(os.sep, "/").split("/")
        if (
            {"", ".", ".."} & set(parts)
            or parts[0] == STATE_DIRECTORY_NAME
            or "\0" in name
            or Path(name).drive
        ):
            raise InputError(f"The file name {name!r} is outside the output directory {self.path}.")
        parent_name = name.rpartition("/")[0]
        if parent_name and parent_name not in self._checked_directories:
            parent = self.resolve_name(parent_name)
            reject_symlinks([parent])
            if parent.is_file():
                raise InputError(f"{parent} is a file, not a directory. Move it, or choose another `out`.")
            self._checked_directories.add(parent_name)
        return self.path / name

    def get_status(self, name: str) -> FileStatus:
        """Compare the file `name` with the record. This reads the file if the record has its hash."""
        path = self.resolve_name(name)
        if not os.path.lexists(path):
            return FileStatus.MISSING
        if path.is_symlink() or not path.is_file():
            return FileStatus.FOREIGN
        hashes = self._files.get(name, {})
        if UNHASHED in hashes or (hashes.keys() - {UNVERIFIED} and compute_file_hash(path) in hashes):
            return FileStatus.UNCHANGED
        if hashes.keys() == {UNVERIFIED} or name in self._adopted_names:
            return FileStatus.UNVERIFIED
        return FileStatus.EDITED if hashes else FileStatus.FOREIGN

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise `InputError` if one of `names` exists, and the command did not write it or it was edited."""
        for name in names:
            self._get_replaceable_status(name)

    def _get_replaceable_status(self, name: str) -> FileStatus:
        status = self.get_status(name)
        if status in (FileStatus.EDITED, FileStatus.FOREIGN):
            path = self.path / name
            reject_symlinks([path])
            cause = "was not written by this command"
            if status is FileStatus.EDITED:
                cause = "was edited after dalab wrote it"
            raise InputError(f"{path} {cause}, so it is never replaced. Move it, or choose another `out`.")
        return status

    def check_no_foreign_files(self, directory_name: str) -> None:
        """Raise `InputError` if the subdirectory holds a file that is not hidden, recorded or adopted."""
        directory = self.resolve_name(directory_name)
        reject_symlinks([directory])
        for name in list_file_names(directory, self.path):
            if name not in self._files and name not in self._adopted_names and "/." not in name:
                raise InputError(
                    f"{self.path / name} was not written by this command, which does not mix its output "
                    f"with other files in {directory}. Choose another `out`."
                )

    # Writing

    @contextmanager
    def lock(self, activity: str = "writing to") -> Iterator[None]:
        """Exclude other jobs with this `record_name`, and finish an interrupted commit.

        If the block records nothing, the directories that were created for the lock are removed.
        """
        hidden_directories = [self.state_directory, self.state_directory.parent]
        ancestors = [self.path, *self.path.parents]
        for path in (*hidden_directories, *ancestors):
            if path.is_file():
                raise InputError(f"{path} is a file, not a directory. Choose another `out`.")
        reject_symlinks(hidden_directories)
        reject_symlinks(self.state_directory.rglob("*"))
        created_directories = list(takewhile(lambda path: not path.exists(), hidden_directories + ancestors))
        with lock_directory(self.state_directory, activity):
            try:
                self._checked_directories.clear()
                self._merge_journals()
                self._apply_commit()
                yield
                self._merge_journals()
                shutil.rmtree(self._temporary_directory, ignore_errors=True)
            finally:
                self._report_backup()
                if {path.name for path in self.state_directory.glob("*")} <= {".lock"}:
                    with suppress(OSError):
                        (self.state_directory / ".lock").unlink(missing_ok=True)
                        for directory in dict.fromkeys(hidden_directories + created_directories):
                            directory.rmdir()

    def adopt_files(self, names: Iterable[str]) -> None:
        """Claim files that version 0.1.0 may have written. Replacing or removing one moves it to a backup."""
        self._adopted_names.update(name for name in names if os.path.lexists(self.resolve_name(name)))

    def protect_file(self, name: str) -> None:
        """Make `write_file` discard what is written to `name`, and leave the existing file."""
        self._protected_names.add(name)

    def copy_unverified_files(self, names: Iterable[str]) -> None:
        """Copy the adopted files among `names` to a backup, and record their content as the command's own."""
        unverified_names = [name for name in names if self.get_status(name) is FileStatus.UNVERIFIED]
        for name in unverified_names:
            backup_path = self._get_backup_path(name)
            backup_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.path / name, backup_path)
        self.register_files(unverified_names, hashed=True)

    def begin(self, record: OutputRecord) -> None:
        """Store `record` as that of the current result, for a job that writes in place."""
        self._record_adopted_files()
        write_json(self._record_path, record.model_dump())

    def register_files(self, names: Iterable[str], hashed: bool = False) -> None:
        """Record files that the caller writes itself. The caller first checks that they are its own.

        Args:
            hashed: Record the current content of the files, which must exist. By default any content counts
                as the command's own, which suits checkpoints: register them once, before they are written.
        """
        entries = []
        for name in names:
            path = self.resolve_name(name)
            entries.append(FileEntry(name=name, hash=compute_file_hash(path) if hashed else UNHASHED))
        if hashed:
            self._merge_journals({entry.name: entry for entry in entries})
        else:
            self._append_entries(entries)

    @contextmanager
    def write_file(self, name: str, staged: bool = False, source: str | None = None) -> Iterator[Path]:
        """Yield a path to write to, which becomes the file `name` if the block succeeds. Thread-safe.

        Args:
            staged: Keep the file in `staging_directory` until `commit`.
            source: Identifies the input, for `list_files`. `commit` takes that of staged files.
        """
        path = self.resolve_name(name)
        self._temporary_directory.mkdir(parents=True, exist_ok=True)
        temporary_path = self._temporary_directory / (uuid.uuid4().hex + path.suffix)
        try:
            yield temporary_path
            if name in self._protected_names:
                return
            if staged:
                _move_file(temporary_path, self.staging_directory / name)
            else:
                status = self._get_replaceable_status(name)
                if status is FileStatus.UNVERIFIED:
                    self._back_up(name)
                self._append_entries(
                    [FileEntry(name=name, hash=compute_file_hash(temporary_path), source=source)]
                )
                _move_file(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def remove_files(self, names: Iterable[str]) -> None:
        """Delete recorded files and the directories that this empties. Raise first if one was edited."""
        statuses = {name: self._get_replaceable_status(name) for name in names}
        for name, status in statuses.items():
            self._remove_file(name, back_up=status is FileStatus.UNVERIFIED)
        self._merge_journals(dict.fromkeys(statuses))

    def clear(self) -> None:
        """Delete every recorded file, the record and any staged files. Raise first if a file was edited."""
        self.remove_files(self.list_files())
        self.discard_staging()
        self._file_list_path.unlink(missing_ok=True)
        self._record_path.unlink(missing_ok=True)
        shutil.rmtree(self._temporary_directory, ignore_errors=True)
        self.reload()

    def begin_staging(self, record: OutputRecord) -> None:
        """Start a replacement in an empty `staging_directory`. Any code may write to that directory."""
        self.discard_staging()
        self.staging_directory.mkdir()
        write_json(self._staged_record_path, record.model_dump())

    def discard_staging(self) -> None:
        """Delete an unfinished replacement."""
        self._staged_record_path.unlink(missing_ok=True)
        if self.staging_directory.exists():
            shutil.rmtree(self.staging_directory)

    def list_staged_files(self) -> list[str]:
        """Return the names of the staged files, without locks, records and partly written files."""
        names = list_file_names(self.staging_directory, self.staging_directory)
        return [
            name
            for name in names
            if name.partition("/")[0] not in (".lock", STATE_DIRECTORY_NAME) and not name.endswith(".part")
        ]

    def commit(
        self,
        stale_names: Iterable[str] = (),
        backup_names: Collection[str] = (),
        source: str | None = None,
        hashed: bool = True,
    ) -> None:
        """Replace the current result and its record by the staged ones.

        Args:
            stale_names: Files of the old result to delete, unless a staged file replaces them.
            backup_names: Files of the old result to move to a backup, unless a staged file replaces them.
            source: As for `write_file`.
            hashed: As for `register_files`.
        """
        self._checked_directories.clear()
        staged_names = self.list_staged_files()
        backup_names = set(backup_names)
        removed_names = sorted({*stale_names, *backup_names} - set(staged_names))
        self.check_replaceable([*removed_names, *staged_names])
        steps = [
            CommitEntry(name=name, hash="", action="back up" if name in backup_names else "delete")
            for name in removed_names
        ]
        for name in staged_names:
            content_hash = compute_file_hash(self.staging_directory / name) if hashed else UNHASHED
            steps.append(CommitEntry(name=name, hash=content_hash, source=source, action="install"))
        self._record_adopted_files()
        _write_lines(self._commit_path, steps)
        self._apply_commit()

    def _apply_commit(self) -> None:
        """Perform the steps in commit.ndjson. Repeating them is harmless."""
        if not self.has_pending_commit():
            return
        changes: dict[str, FileEntry | None] = {}
        for step in read_json_lines(self._commit_path, CommitEntry):
            path = self.resolve_name(step.name)
            staged_path = self.staging_directory / step.name
            if step.action != "install":
                changes[step.name] = None
                status = self.get_status(step.name)
                if status not in (FileStatus.EDITED, FileStatus.FOREIGN):
                    self._remove_file(step.name, step.action != "delete" or status is FileStatus.UNVERIFIED)
                continue
            changes[step.name] = step
            if staged_path.exists():
                if self._get_replaceable_status(step.name) is FileStatus.UNVERIFIED:
                    self._back_up(step.name)
                _move_file(staged_path, path)
        self._merge_journals(changes)
        if self._staged_record_path.exists():
            self._staged_record_path.replace(self._record_path)
        self._commit_path.unlink()
        self.discard_staging()

    def _record_adopted_files(self) -> None:
        self._append_entries([FileEntry(name=name, hash=UNVERIFIED) for name in sorted(self._adopted_names)])

    def _append_entries(self, entries: list[FileEntry]) -> None:
        if not entries:
            return
        with self._thread_lock:
            for entry in entries:
                self._files.setdefault(entry.name, {})[entry.hash] = entry.source
            with self._journal_path.open("a") as journal:
                journal.writelines(map(_format_line, entries))

    def _merge_journals(self, changes: Mapping[str, FileEntry | None] | None = None) -> None:
        """Fold the journals into files.ndjson. `changes` replace, or with None remove, entries by name."""
        self.reload()
        journals = list(self.state_directory.glob("journal.*.ndjson"))
        if not journals and not changes:
            return
        for name, entry in (changes or {}).items():
            self._files[name] = {entry.hash: entry.source} if entry else {}
            self._adopted_names.discard(name)
        entries = (
            FileEntry(name=name, hash=content_hash, source=source)
            for name, versions in sorted(self._files.items())
            for content_hash, source in sorted(versions.items())
        )
        _write_lines(self._file_list_path, entries)
        for journal in journals:
            journal.unlink()
        self.reload()

    def _remove_file(self, name: str, back_up: bool) -> None:
        path = self.path / name
        if back_up and path.exists():
            self._back_up(name)
        path.unlink(missing_ok=True)
        with suppress(OSError):  # the first directory that is not empty ends the loop
            for parent in list(Path(name).parents)[:-1]:
                (self.path / parent).rmdir()

    def _back_up(self, name: str) -> None:
        _move_file(self.path / name, self._get_backup_path(name))

    def _get_backup_path(self, name: str) -> Path:
        with self._thread_lock:
            if self._backup_directory is None:
                candidates = (self.state_directory.parent / f"backup-{number}" for number in count(1))
                self._backup_directory = next(path for path in candidates if not os.path.lexists(path))
            return self._backup_directory / name

    def _report_backup(self) -> None:
        if self._backup_directory:
            message_console.print(f"Earlier files of {self.path} are backed up in {self._backup_directory}.")
            self._backup_directory = None


def _move_file(path: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, destination)  # a rename, unless a subdirectory is another file system


def _list_outputs(directory: Path) -> list[OutputDirectory]:
    state_root = directory / STATE_DIRECTORY_NAME
    if not state_root.is_dir():
        return []
    names = sorted(path.name for path in state_root.iterdir() if not path.name.startswith("backup-"))
    return [OutputDirectory(directory, name) for name in names]


def list_output_entries(directory: Path) -> set[str]:
    """Return the names directly in `directory` that are outputs of a dalab command, and so no input."""
    entries: set[str] = set()
    for output in _list_outputs(directory):
        record = output.read_record()
        entries.update(record.entries if record else ())
    if (directory / LEGACY_PREDICTION_MARKER).exists():
        entries.add("labels")
    if read_label_set_manifest(directory):
        entries.update(LABEL_SET_ENTRIES)
    if (directory / "run.json").is_file() and any(directory.glob("*.safetensors")):
        entries.update(RUN_DIRECTORY_ENTRIES)
    return entries


def parse_stored_classes(content: Mapping[str, Any], origin: Path) -> ClassSet:
    """Return the class set whose `to_json()` is `content`, which was read from `origin`."""
    try:
        return ClassSet(**content)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{origin} is damaged: 'classes' is invalid: {error!r}") from error


def _read_label_classes(directory: Path) -> ClassSet | None:
    """Return the classes of `directory/labels`, if a command wrote it."""
    outputs = _list_outputs(directory)
    manifest = read_label_set_manifest(directory)
    if (manifest and not manifest.complete) or any(output.has_pending_commit() for output in outputs):
        raise InputError(f"{directory} is not finished. Run the command that wrote it again to continue.")
    if manifest:
        return parse_stored_classes(manifest.classes, directory / MANIFEST_NAME)
    for output in outputs:
        record = output.read_record()
        if record and record.command == "predict" and record.classes and output.has_files():
            return parse_stored_classes(record.classes, output.state_directory)
    return None


def read_output_classes(path: Path) -> ClassSet | None:
    """Return the classes that `predict`, `pseudo-label` or `propagate` recorded for label files.

    Args:
        path: The command's `out`, or a path at or below `<out>/labels`.

    Raises:
        InputError: If the output is an unfinished label set.
    """
    path = path.resolve()
    label_directories = [directory for directory in (path, *path.parents) if directory.name == "labels"]
    for directory in (path, *(label_directory.parent for label_directory in label_directories)):
        classes = _read_label_classes(directory)
        if classes:
            return classes
    return None
