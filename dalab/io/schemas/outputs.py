"""Schemas of the records in an output directory's hidden `.dalab` directory."""

from typing import Any

from .base import Schema, VersionedSchema

# Values of `FileEntry.hash` besides a SHA-256.
UNHASHED = "unhashed"  # the command's own file, whatever it holds
UNVERIFIED = "unverified"  # probably the command's own file, so it is backed up and never deleted


class OutputRecord(VersionedSchema):
    """What one command wrote to a directory.

    Attributes:
        command: The command's name.
        entries: The top-level files and subdirectories that a search for input images must skip.
        classes: `ClassSet.to_json()` of the model or labels.
        model_hash: A content hash of the model.
        input_hash: A content hash of the input, for a job that can continue.
    """

    command: str
    entries: tuple[str, ...] = ()
    classes: dict[str, Any] | None = None
    model_hash: str | None = None
    input_hash: str | None = None


class FileEntry(Schema):
    """One version of an output file.

    Attributes:
        name: The POSIX path, relative to the output directory.
        hash: The SHA-256 of the content, `UNHASHED` or `UNVERIFIED`.
        source: Identifies the input that the file was computed from.
    """

    name: str
    hash: str
    source: str | None = None


class CommitEntry(FileEntry):
    """One step of a commit: to install a staged file, or to delete or back up a stale one."""

    action: str
