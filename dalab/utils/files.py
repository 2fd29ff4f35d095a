"""Atomic file writing, directory locks and content hashes."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .errors import InputError

PathLike = str | Path

HASH_BLOCK_BYTES = 2**20


@contextmanager
def write_atomically(path: Path, durable: bool = False, backup_path: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds and deleted otherwise.

    Args:
        durable: Call fsync before renaming, so that the file also survives a power failure.
        backup_path: If `path` exists, it is renamed to this backup path instead of being replaced.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield temporary_path
        if durable:
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        if backup_path and path.exists():
            path.replace(backup_path)
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


@contextmanager
def preserve_default_mode(path: Path) -> Iterator[None]:
    """Give the file that the block writes the umask's permissions. safetensors would make it private."""
    path.touch()
    mode = path.stat().st_mode
    yield
    path.chmod(mode)


def compute_file_hash(path: Path) -> str:
    """Return the SHA-256 of the file's content, as hexadecimal digits."""
    content_hash = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(HASH_BLOCK_BYTES):
            content_hash.update(block)
    return content_hash.hexdigest()


def write_json(path: Path, content: Any) -> None:
    """Write `content` as JSON, atomically and durably."""
    with write_atomically(path, durable=True) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


@contextmanager
def lock_directory(directory: Path, activity: str) -> Iterator[None]:
    """Create `directory` and hold an exclusive lock on it for the block.

    Args:
        activity: What the lock's holder does, for the error message, such as "training in".

    Raises:
        InputError: Another process holds the lock. The call does not wait.
    """
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another process is {activity} {directory}.") from error
    try:
        yield
    finally:
        lock.release()


def reject_symlinks(paths: Iterable[Path]) -> None:
    """Raise an `InputError` for any symlink. In an untrusted directory, one could redirect a write."""
    for path in paths:
        if path.is_symlink():
            raise InputError(
                f"{path} is a link, and dalab does not write through symlinks. Replace it with its target."
            )
