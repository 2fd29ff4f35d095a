"""The one directory scan, and the record of what a scan skipped."""

import os
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..utils.errors import InputError
from .frame_names import is_auxiliary_name, remove_dataset_tag
from .output_directory import list_output_entries

MAX_NAMED_FILES = 3


def abbreviate_list(items: Sequence[object]) -> str:
    """Join the first few `items` with commas, and give the count of the others."""
    text = ", ".join(map(str, items[:MAX_NAMED_FILES]))
    remaining_count = len(items) - MAX_NAMED_FILES
    return f"{text} and {remaining_count} more" if remaining_count > 0 else text


@dataclass
class SkippedItems:
    """Files or frames that were not used, grouped by a plural description such as "label mask(s)"."""

    items: dict[str, list[object]] = field(default_factory=lambda: defaultdict(list))
    expected: set[str] = field(default_factory=set)  # descriptions that deserve no warning

    def add(self, description: str, items: Iterable[object], is_expected: bool = False) -> None:
        self.items[description].extend(items)
        if is_expected:
            self.expected.add(description)

    def describe(self, is_expected: bool) -> list[str]:
        """Return a line with the count and the first names of each expected, or each unexpected, group."""
        return [
            f"Skipped {len(items)} {description}: {abbreviate_list(items)}."
            for description, items in self.items.items()
            if items and (description in self.expected) == is_expected
        ]

    def warn(self) -> None:
        for line in self.describe(is_expected=False):
            warnings.warn(line, stacklevel=3)


def _list_generated_entries(directory: Path, is_root: bool) -> set[str]:
    """Return the names of dalab's outputs in `directory`. A label set given as the root keeps its images."""
    entries = list_output_entries(directory)
    return entries - {"images"} if is_root else entries


def list_files(
    root: Path, skipped: SkippedItems, exclude: Collection[Path] = (), keep_aliases: bool = False
) -> dict[str, Path]:
    """List the files below `root`, following symlinks, without hidden files and dalab's outputs.

    Args:
        skipped: Receives the outputs and the symlinks that were not entered.
        exclude: Files and directories to leave out silently.
        keep_aliases: Also list a directory under a second name that a symlink gives it, as when several
            image directories share their labels. Otherwise each directory is listed once.

    Returns:
        Each file by its POSIX path relative to `root`, sorted, a directory's own files first.
    """
    if not root.is_dir():
        raise InputError(f"There is no directory {root}.")
    excluded = {os.path.realpath(path) for path in exclude}
    real_root = Path(os.path.realpath(root))
    if not excluded.isdisjoint(map(str, [real_root, *real_root.parents])):
        return {}
    files_by_directory: dict[tuple[str, ...], dict[str, Path]] = {}
    visited: set[str] = set()
    # Symlinks wait at the end of the queue, so that a directory is listed under its real name if possible.
    queue = deque([(root, "", str(real_root))])
    while queue:
        directory, prefix, real_directory = queue.popleft()
        is_alias = real_directory in visited
        if is_alias and not keep_aliases:
            skipped.add("symlink(s) to a directory that is already listed", [directory])
            continue
        visited.add(real_directory)
        files = files_by_directory.setdefault(tuple(prefix.split("/")), {})
        generated = _list_generated_entries(directory, is_root=not prefix)
        for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
            path = directory / entry.name
            is_link = entry.is_symlink()
            real_path = os.path.realpath(path) if is_link else real_directory + os.sep + entry.name
            if entry.name.startswith(".") or entry.name == "__MACOSX" or real_path in excluded:
                continue
            if entry.name in generated:
                skipped.add("output(s) of dalab", [path], is_expected=True)
            elif not (os.path.isdir(path) if is_link else entry.is_dir()):
                files[prefix + entry.name] = path
            elif not is_link:
                queue.appendleft((path, f"{prefix}{entry.name}/", real_path))
            elif is_alias or any(
                Path(base).is_relative_to(real_path) for base in (real_directory, real_root)
            ):
                skipped.add("symlink loop(s)", [path])
            else:
                queue.append((path, f"{prefix}{entry.name}/", real_path))
    return {
        relative: path for _, files in sorted(files_by_directory.items()) for relative, path in files.items()
    }


def split_suffix(relative_path: str) -> tuple[str, str]:
    """Return the path without its suffix, and the suffix in lower case. Faster than `os.path.splitext`."""
    stem, dot, extension = relative_path.rpartition(".")
    return (stem, dot + extension.lower()) if stem and "/" not in extension else (relative_path, "")


def get_suffix(relative_path: str) -> str:
    return split_suffix(relative_path)[1]


def filter_by_suffix(files: dict[str, Path], suffixes: Collection[str]) -> dict[str, Path]:
    return {relative: path for relative, path in files.items() if get_suffix(relative) in suffixes}


def describe_contents(files: Collection[str]) -> str:
    """Summarise relative paths by suffix, for example "12 .npy files (a.npy, ...)"."""
    examples = {get_suffix(relative): relative for relative in reversed(list(files))}
    counts = Counter(map(get_suffix, files)).most_common(5)
    parts = [
        f"{count} {suffix or 'suffixless'} file(s) such as {examples[suffix]}" for suffix, count in counts
    ]
    return "; ".join(parts) or "no files"


def name_files(files: dict[str, Path], name_ending: str = "") -> dict[str, Path]:
    """Key the result of `list_files` by frame name.

    Args:
        name_ending: If given, only stems with this ending are kept, and the ending is removed. Otherwise
            dataset tags are removed, and the auxiliary files of public datasets are left out.
    """
    named: dict[str, Path] = {}
    for relative, path in files.items():
        stem = split_suffix(relative)[0]
        if not stem.endswith(name_ending) or (not name_ending and is_auxiliary_name(stem)):
            continue
        name = stem.removesuffix(name_ending) if name_ending else remove_dataset_tag(stem)
        # A converted Cityscapes directory holds each label twice; the downloaded file sorts first.
        if named.setdefault(name, path) != path and not stem.endswith("_labelTrainIds"):
            raise InputError(f"{named[name]} and {path} are both the frame '{name}'. Keep one.")
    return named


def index_files(directory: Path, suffixes: Collection[str], name_ending: str = "") -> dict[str, Path]:
    """Return the files below `directory` that have one of `suffixes`, by frame name. See `name_files`."""
    files = list_files(directory, SkippedItems(), keep_aliases=True)
    return name_files(filter_by_suffix(files, suffixes), name_ending)
