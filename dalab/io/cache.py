"""A disk cache of decoded frames, so that a crop costs a memory copy instead of a PNG decode."""

import contextlib
import hashlib
import os
import re
import shutil
import threading
from collections.abc import Collection
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from ..utils.errors import InputError, prefix_config_errors
from ..utils.files import write_atomically

DEFAULT_SIZE_LIMIT_GB = 40
RESERVED_DISK_BYTES = 5 * 10**9  # left free for checkpoints, whatever the limit
NPY_HEADER_BYTES = 128
CACHE_FILE_PATTERN = re.compile(r"[0-9a-f]{40}|\.[0-9a-f]{40}\.\d+\.part")  # nothing else is ever deleted
DECODER_VERSION = 3  # raise it when the same file and options decode to other values


def get_cache_directory() -> Path:
    """Return `DALAB_CACHE`, or else dalab's directory in the user's cache directory."""
    return Path(os.environ.get("DALAB_CACHE") or user_cache_path("dalab")).expanduser()


def get_frame_cache_directory() -> Path:
    """Return the directory of the decoded frames."""
    return get_cache_directory() / "decoded-frames"


def compute_cache_key(*parts: object) -> str:
    """Return a hash of the `repr` of `parts` and of `DECODER_VERSION`."""
    return hashlib.sha1(repr((DECODER_VERSION, parts)).encode()).hexdigest()


def compute_file_key(path: Path, *options: object) -> str:
    """Return the key of a file's content as decoded with `options`. A modified file gets a new key."""
    try:
        status = path.stat()
    except FileNotFoundError as error:
        raise InputError(f"{path} is a link to nothing. Repair or remove it.") from error
    return compute_cache_key(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns, options)


def read_cache_entry(directory: Path, key: str) -> np.ndarray | None:
    """Return the memory-mapped entry, or None if it was never stored or another run has evicted it."""
    try:
        return np.asarray(np.load(directory / key, mmap_mode="r"))
    except (OSError, ValueError, EOFError):
        return None


class CacheWriter:
    """Stores entries within the size limit. The caller holds the cache's lock.

    It evicts the least recently used entries, but never those of `required_keys`: past the limit,
    a fixed part of a dataset stays cached, which is faster than thrashing through all of it.
    """

    def __init__(self, directory: Path, required_keys: Collection[str]) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        entries = {
            entry.name: entry.stat()
            for entry in os.scandir(directory)
            if CACHE_FILE_PATTERN.fullmatch(entry.name)
        }
        self.stored_keys = {key for key in entries if key in required_keys}
        for key in self.stored_keys:
            os.utime(directory / key)
        # Newest first, so that pop() gives the oldest.
        self.eviction_queue = sorted(
            (
                (status.st_mtime, status.st_size, key)
                for key, status in entries.items()
                if key not in required_keys
            ),
            reverse=True,
        )
        with prefix_config_errors("DALAB_CACHE_GB"):
            limit_bytes = float(os.environ.get("DALAB_CACHE_GB") or DEFAULT_SIZE_LIMIT_GB) * 10**9
        used_bytes = sum(status.st_size for status in entries.values())
        self.free_bytes = min(
            limit_bytes - used_bytes, max(0, shutil.disk_usage(directory).free - RESERVED_DISK_BYTES)
        )
        self.lock = threading.Lock()
        # A lowered limit holds at once, even at the cost of required entries.
        if self.free_bytes < 0:
            self.eviction_queue[:0] = [(0.0, entries[key].st_size, key) for key in self.stored_keys]
        self._evict_entries(0)
        self.eviction_queue = [entry for entry in self.eviction_queue if entry[2] not in required_keys]

    def _evict_entries(self, required_bytes: int) -> bool:
        """Evict entries until `required_bytes` are free, and return whether that succeeded."""
        while self.free_bytes < required_bytes and self.eviction_queue:
            _, size, key = self.eviction_queue.pop()
            (self.directory / key).unlink(missing_ok=True)
            self.stored_keys.discard(key)
            self.free_bytes += size
        return self.free_bytes >= required_bytes

    def reserve(self, sizes: dict[str, int]) -> bool:
        """Reserve space for the missing entries of `sizes` (key: bytes). Return whether to store them."""
        with self.lock:
            required_bytes = sum(
                size + NPY_HEADER_BYTES for key, size in sizes.items() if key not in self.stored_keys
            )
            if not required_bytes or not self._evict_entries(required_bytes):
                return False
            self.free_bytes -= required_bytes
            return True

    def store(self, key: str, array: np.ndarray) -> None:
        """Write an entry for which `reserve` has returned True, unless it exists."""
        # A disk that fills up meanwhile only means that the frame is decoded when needed.
        if key not in self.stored_keys:
            with (
                contextlib.suppress(OSError),
                write_atomically(self.directory / key) as temporary_path,
                temporary_path.open("wb") as file,
            ):
                np.save(file, array)
            self.stored_keys.add(key)
