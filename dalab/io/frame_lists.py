"""Split lists: text files that name frames."""

import difflib
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..utils.errors import InputError
from .frame_names import get_frame_name
from .images import IMAGE_SUFFIXES
from .text_rows import TextRow, detect_delimiter, is_comment, read_text, split_cells, split_lines, split_words

MAX_TITLE_ROWS = 5
_FRAME_WORDS = {
    "image",
    "images",
    "img",
    "file",
    "files",
    "filename",
    "frame",
    "frames",
    "name",
    "path",
    "stem",
}
_SUFFIX_PATTERN = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_SPACE_AFTER_SUFFIX = re.compile(rf"({_SUFFIX_PATTERN})\s+", re.IGNORECASE)


def _has_image_suffix(entry: str) -> bool:
    return entry.lower().endswith(tuple(IMAGE_SUFFIXES))


class _FrameMatcher:
    """Finds frames by a path with more or fewer leading directories than their names, in any case."""

    def __init__(self, names: Sequence[str]) -> None:
        self.max_depth = max((name.count("/") for name in names), default=0) + 2
        self.names_by_path: dict[str, list[str]] = defaultdict(list)
        self.names_by_subpath: dict[str, list[str]] = defaultdict(list)
        self.exact_names = set(names)
        for name in names:
            # A name has no suffix, even if it ends like one, as that of `a.png.jpg` does.
            subpaths = self.get_subpaths(f"{name}.png")
            self.names_by_path[subpaths[0]].append(name)
            for subpath in subpaths:
                self.names_by_subpath[subpath].append(name)

    def get_subpaths(self, path: str) -> list[str]:
        """Return `a/b/c`, `b/c` and `c` for `a/b/c.png`."""
        name = get_frame_name(unicodedata.normalize("NFKC", path).replace("\\", "/")).casefold()
        parts = [part for part in name.split("/") if part not in ("", ".")][-self.max_depth :]
        return ["/".join(parts[start:]) for start in range(len(parts))] or [""]

    def find_frames(self, entry: str) -> list[str]:
        """Return the names of all frames that `entry` may denote."""
        for path in (entry, f"{entry}.png") if entry else ():
            if get_frame_name(path) in self.exact_names:
                return [get_frame_name(path)]
            subpaths = self.get_subpaths(path)
            for subpath in subpaths:
                if subpath in self.names_by_path:
                    return self.names_by_path[subpath]
            if subpaths[0] in self.names_by_subpath:
                return self.names_by_subpath[subpaths[0]]
        return []

    def resembles_frame(self, entry: str) -> bool:
        """Return whether an unmatched entry is more like a frame name than a title. Scans all frames."""
        if _has_image_suffix(entry) or (re.search(r"\d", entry) and " " not in entry):
            return True
        return bool(difflib.get_close_matches(self.get_subpaths(entry)[-1], self.names_by_subpath, n=1))


def _split_entries(row: TextRow, delimiter: str, matcher: _FrameMatcher) -> list[str]:
    """Return the columns of a row. Delimiters and spaces separate columns, but also occur in names."""
    if any(delimiter in name for name in matcher.find_frames(row.text)[:1]):
        return [row.text]
    if any(row.cells[1:]):
        return row.cells
    entries = _SPACE_AFTER_SUFFIX.sub("\\1\n", row.cells[0]).split("\n")
    if len(entries) == 1 and not matcher.find_frames(entries[0]):
        words = entries[0].split()
        if any(map(matcher.find_frames, words)):
            return words
    return entries


def _read_rows(path: Path, matcher: _FrameMatcher) -> list[TextRow]:
    def names_frame(comment: str) -> bool:
        return any(name.rpartition("/")[2].startswith("#") for name in matcher.find_frames(comment)[:1])

    lines = split_lines(path, read_text(path))
    lines = [(number, text) for number, text in lines if not is_comment(text) or names_frame(text.strip())]
    delimiter = detect_delimiter(lines, "\t;|,")
    rows = split_cells(path, lines, delimiter)
    return [row._replace(cells=_split_entries(row, delimiter, matcher)) for row in rows]


def _is_frame_title(title: str) -> bool:
    words = set(split_words(title))
    return bool(words & _FRAME_WORDS) and words <= _FRAME_WORDS | {"id", "number", "no", "rgb"}


def _find_header(path: Path, rows: Sequence[TextRow], matcher: _FrameMatcher) -> int | None:
    """Return the index of the header, which precedes all rows that name a frame, or None."""
    if len(rows) > 1 and rows[0].cells == ["", "0"]:  # a pandas Series without a name
        return 0
    if len(rows) > 1 and rows[0].cells == ["0"] and all(_has_image_suffix(row.cells[0]) for row in rows[1:]):
        if matcher.find_frames("0"):
            raise InputError(
                f"{path}, line {rows[0].line_number}: '0' may be pandas' header or a frame. "
                "Remove the line, or add the frame's suffix."
            )
        return 0
    for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        if any(map(matcher.find_frames, row.cells)):
            break
        if any(map(_is_frame_title, row.cells)):
            return index
    return None


def _select_column(path: Path, titles: Sequence[str], rows: Sequence[TextRow], matcher: _FrameMatcher) -> int:
    """Return the index of the column that names the frames, or raise if that is ambiguous."""
    columns: dict[int, dict[int, str]] = defaultdict(dict)
    for row in rows:
        for index, cell in enumerate(row.cells):
            if cell:
                columns[index][row.line_number] = cell
    if len(columns) < 2:
        return min(columns, default=0)

    titled_indices = [
        index for index, title in enumerate(titles) if _is_frame_title(title) and index in columns
    ]
    indices = titled_indices or sorted(columns)
    if titles and not titles[0] and indices[0] == 0:  # the index column of pandas
        indices = indices[1:]
    numeric_indices = {index for index in indices if all(map(str.isdecimal, columns[index].values()))}
    if any(_has_image_suffix(cell) for index in indices for cell in columns[index].values()):
        # Beside file names, a number is a row number or a count.
        indices = [index for index in indices if index not in numeric_indices]
    matching_indices = [index for index in indices if any(map(matcher.find_frames, columns[index].values()))]
    if not matching_indices:
        return indices[0]

    selected_index = matching_indices[0]
    selected_column = columns[selected_index]
    advice = "Title the column of frames 'image', or list one frame a line."
    for index in matching_indices[1:]:
        for line_number, cell in columns[index].items():
            frames = matcher.find_frames(cell)
            selected_frames = matcher.find_frames(selected_column.get(line_number, ""))
            if len(frames) == 1 and frames != selected_frames[:1]:
                raise InputError(
                    f"{path}, line {line_number}: columns {selected_index + 1} and {index + 1} name "
                    f"different frames. {advice}"
                )
    if selected_index in numeric_indices and not titled_indices and len(indices) > len(matching_indices):
        numbers = list(selected_column.values())
        if any(numbers == [str(start + offset) for offset in range(len(numbers))] for start in (0, 1)):
            raise InputError(f"{path}: column {selected_index + 1} may hold row numbers or frames. {advice}")
    return selected_index


def _expand_single_row(row: TextRow, matcher: _FrameMatcher) -> list[TextRow]:
    """Return a row for each frame if `row`, the only one, lists several. Otherwise return it alone."""
    entries = [cell for cell in row.cells if cell]
    if any(map(_has_image_suffix, entries)):
        entries = [entry for entry in entries if _has_image_suffix(entry) or not entry.isdecimal()]
    frames = {name for entry in entries for name in matcher.find_frames(entry)[:1]}
    if len(frames) > 1:
        return [row._replace(cells=[entry]) for entry in entries]
    # With one match, the other entries are a label path and notes, unless they are missing frames.
    for entry in entries[1:]:
        is_sibling = re.sub(r"\d+", "0", entry) == re.sub(r"\d+", "0", entries[0])
        if is_sibling and not matcher.find_frames(entry):
            return [row._replace(cells=[entry])]
    return [row]


def read_frame_list(path: Path, names: Sequence[str]) -> set[str]:
    """Read a split list.

    Args:
        path: Text or CSV with one frame a line, or all frames on one line. Directories and suffixes are
            optional. A header and further columns, such as label paths or a row index, are skipped.
        names: The names of the dataset's frames.

    Returns:
        The members of `names` that the file lists.

    Raises:
        InputError: If an entry matches no frame or several, or several columns name different frames.
    """
    matcher = _FrameMatcher(names)
    rows = _read_rows(path, matcher)
    header_index = _find_header(path, rows, matcher)
    titles: list[str] = []
    if header_index is not None:
        titles = rows.pop(header_index).cells
    if len(rows) == 1 and len(titles) < 2:
        rows = _expand_single_row(rows[0], matcher)
    column_index = _select_column(path, titles, rows[header_index or 0 :], matcher)

    listed_names: set[str] = set()
    for row_index, row in enumerate(rows):
        entry = row.cells[column_index] if column_index < len(row.cells) else ""
        frames = matcher.find_frames(entry)
        location = f"{path}, line {row.line_number}"
        if len(frames) > 1:
            raise InputError(f"{location}: '{entry}' could be {frames[0]} or {frames[1]}.")
        if not frames:
            # `MAX_TITLE_ROWS` bounds the calls of `resembles_frame`, which keeps the time linear.
            if listed_names or row_index >= MAX_TITLE_ROWS or matcher.resembles_frame(entry):
                raise InputError(f"{location}: the dataset has no frame '{entry or row.text}'.")
            warnings.warn(f"{location}: '{row.text}' is no frame, and is read as a title.", stacklevel=2)
        listed_names.update(frames)
    if not listed_names:
        raise InputError(f"{path} lists no frame of the dataset.")
    return listed_names
