"""Reading delimited text files as rows of cells."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..utils.errors import InputError

TextLine = tuple[int, str]  # a line number, counted from 1, and the text of that line

MAX_LIST_BYTES = 64 * 2**20
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_COMMENT_START = re.compile(r"\s*#(?![0-9a-f]{6}\b)", re.IGNORECASE)  # a hex colour is no comment
_ENCLOSED_TEXT = re.compile(r'"[^"]*"|[(\[][\d\s,.]*[)\]]')


class TextRow(NamedTuple):
    """A record of a delimited file: its first line's number, its stripped cells and its source text."""

    line_number: int
    cells: list[str]
    text: str


def read_text(path: Path, max_bytes: int = MAX_LIST_BYTES) -> str:
    """Return the content of a UTF-8 file of at most `max_bytes`, in Unicode normal form NFKC."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the {max_bytes >> 20} MB allowed for this kind of list.")
        return unicodedata.normalize("NFKC", path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def split_lines(path: Path, text: str) -> list[TextLine]:
    """Return the lines of `text`, read from `path`, without empty ones and Excel's `sep=` line."""
    lines = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if _CONTROL_CHARACTER.search(line):
            raise InputError(
                f"{path}, line {line_number} holds a control character. Save it as plain UTF-8 text."
            )
        if line.strip() and not re.fullmatch(r"sep=\W*", line):
            lines.append((line_number, line))
    return lines


def is_comment(line: str) -> bool:
    """Return whether `line` starts with a `#` that is not part of a hex colour."""
    return bool(_COMMENT_START.match(line))


def detect_delimiter(lines: Sequence[TextLine], delimiters: str) -> str:
    """Return the character of `delimiters` that occurs in the most lines, the earlier one in a tie.

    Quoted text and bracketed numbers do not count, nor does a tab that pads another delimiter.
    `csv.Sniffer` is unsuitable: it fails on title lines, and takes a letter for the delimiter of one column.
    """
    texts = [re.sub(r"([,;|])\s+", r"\1", _ENCLOSED_TEXT.sub("_", text.strip())) for _, text in lines]
    return max(delimiters, key=lambda delimiter: sum(delimiter in text for text in texts))


def split_cells(path: Path, lines: Sequence[TextLine], delimiter: str) -> list[TextRow]:
    """Parse `lines`, read from `path`, as CSV records. Records without content are omitted."""
    reader = csv.reader((f"{text}\n" for _, text in lines), delimiter=delimiter, skipinitialspace=True)
    rows = []
    start_index = 0
    try:
        for raw_cells in reader:
            line_number = lines[start_index][0]
            text = "\n".join(line for _, line in lines[start_index : reader.line_num])
            if text.count('"') % 2 and any("\n" in cell for cell in raw_cells):
                raise InputError(f"{path}, line {line_number}: a quotation mark is not closed.")
            cells = [re.sub(r"""^(['"])(.*)\1$""", r"\2", cell.strip()).strip() for cell in raw_cells]
            if any(cell.strip(",;") for cell in cells):
                rows.append(TextRow(line_number, cells, text.strip()))
            start_index = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {lines[start_index][0]}: {error}.") from error
    return rows


def split_words(title: str) -> list[str]:
    """Return the lower-case words of a column title: `trainId` and `train_id` give `train` and `id`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())
