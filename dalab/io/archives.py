"""Unpacking the labels of a zip archive into the cache."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

from ..utils.errors import InputError
from .cache import compute_file_key, get_cache_directory
from .file_listing import get_suffix

MAX_UNPACKED_BYTES = 2**35
# Where exports keep their images and instance masks.
UNUSED_DIRECTORIES = {"JPEGImages", "SegmentationObject", "images", "imgsFine"}


def _extract_members(path: Path, directory: Path, suffixes: Collection[str]) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                member
                for member in archive.infolist()
                if get_suffix(member.filename) in suffixes
                and UNUSED_DIRECTORIES.isdisjoint(member.filename.split("/")[:2])
            ]
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to more than the {MAX_UNPACKED_BYTES >> 30} GB allowed.")
            archive.extractall(directory, members)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}. Export it again.") from error


def unpack_archive(path: Path, suffixes: Collection[str]) -> Path:
    """Return a cached directory with the archive's files that have one of `suffixes`.

    The directory has the archive's name, so that error messages about its files mention that.
    """
    entry = get_cache_directory() / "archives" / compute_file_key(path)
    if not entry.exists():
        entry.parent.mkdir(parents=True, exist_ok=True)
        temporary_directory = Path(tempfile.mkdtemp(dir=entry.parent))
        try:
            (temporary_directory / path.name).mkdir()
            _extract_members(path, temporary_directory / path.name, suffixes)
            if not entry.exists():  # another process may have finished first
                temporary_directory.rename(entry)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)
    return entry / path.name
