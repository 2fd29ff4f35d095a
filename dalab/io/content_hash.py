"""Hashes that identify a job's inputs by their content, wherever and whenever they were copied."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from ..utils.concurrency import map_in_threads
from ..utils.files import compute_file_hash


def compute_json_hash(value: object) -> str:
    """Return the SHA-256 of a JSON-serialisable value. The order of dictionary keys does not count."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _hash_readable_file(path: Path) -> str | None:
    try:
        return compute_file_hash(path)
    except OSError:  # the job reports the file when it decodes it
        return None


def compute_files_hash(paths: Iterable[Path]) -> str:
    """Return one hash of the contents of `paths`, in order. A repeated path is read once."""
    paths = list(paths)
    unique_paths = list(dict.fromkeys(paths))
    hashes = dict(zip(unique_paths, map_in_threads(_hash_readable_file, unique_paths), strict=True))
    return compute_json_hash([hashes[path] for path in paths])
