"""Reading class files: detecting the format, and the title and header of delimited text."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

from ..utils.errors import InputError
from .class_documents import parse_class_document
from .class_lists import TOKEN, count_row_values, parse_class_list
from .class_tables import CHANNEL_ROLES, get_column_role, parse_class_table
from .classes import ClassRow
from .text_rows import (
    TextLine,
    TextRow,
    detect_delimiter,
    is_comment,
    read_text,
    split_cells,
    split_lines,
    split_words,
)

MAX_CLASS_FILE_BYTES = 2**20
MAX_TITLE_ROWS = 3
MAX_COLUMNS = 100
_DOCUMENT_SUFFIXES = {".json", ".yaml", ".yml"}
_DELIMITERS = "\t;|:=,"  # the comma is last, since it also separates the channels of a colour
_ARROW = re.compile(r" ?(?:[-=]{1,2}>|\u2192) ?")
_TABLE_RULE = re.compile(r"[-=|:+ ]{3,}")  # as below the header of a Markdown table
_TITLE_WORDS = {"classes", "labels", "names", "categories", "list"}


def _has_title_word(row: TextRow) -> bool:
    return bool(_TITLE_WORDS.intersection(split_words(row.text)))


def _is_followed_by_gap(rows: Sequence[TextRow], index: int) -> bool:
    """Return whether more empty lines follow row `index` than follow the next row."""
    line_numbers = [row.line_number for row in rows[index : index + 3]]
    return len(line_numbers) == 3 and line_numbers[1] - line_numbers[0] > line_numbers[2] - line_numbers[1]


def _count_known_titles(row: TextRow) -> int:
    """Return the number of cells in `row` that are known column titles, or 0 if it cannot be a header."""
    cells = [cell for cell in row.cells if cell]
    if count_row_values(row) and "Unnamed: 0" not in cells:
        return 0
    roles = [get_column_role(cell) for cell in cells]
    if len(cells) > 1:
        return len(roles) - roles.count(None) if {"name", "id"}.intersection(roles) else 0
    word_roles = {get_column_role(word) for word in cells[0].split()}
    if None in word_roles or "name" not in word_roles:
        return 0
    # `class b` and `red label` are classes; `class name` and `name b g r` are headers.
    return 1 if roles[0] or word_roles.issuperset(CHANNEL_ROLES) else 0


def _find_header(rows: Sequence[TextRow]) -> int | None:
    """Return the index of the header among the first rows, or None."""
    title_counts = [_count_known_titles(row) for row in rows[: MAX_TITLE_ROWS + 1]]
    indices = [index for index, count in enumerate(title_counts) if count]
    multi_column_indices = [index for index in indices if sum(map(bool, rows[index].cells)) > 1]
    if multi_column_indices:
        return max(multi_column_indices, key=lambda index: title_counts[index])
    for index in reversed(indices):
        if index == 0 or len(split_words(rows[index].text)) > 1:
            return index
        # After other rows, a single word such as `label` is a class unless those rows are a title.
        previous_row = rows[index - 1]
        is_sentence = len(previous_row.text.split()) > 3 or previous_row.text.endswith(":")
        if is_sentence or _has_title_word(previous_row) or _is_followed_by_gap(rows, index - 1):
            return index
    return None


def _count_title_rows(path: Path, rows: Sequence[TextRow]) -> int:
    """Return the number of title rows at the start of a list without a header."""
    value_counts = [count_row_values(row) for row in rows]
    for title_count in range(1, min(MAX_TITLE_ROWS, len(rows) // 2) + 1):
        # A title lacks the numbers that all classes have.
        if not any(value_counts[:title_count]) and all(value_counts[title_count:]):
            if title_count == 1 and _may_be_class(rows):
                break
            return title_count
    if len(rows) > 1 and _has_title_word(rows[0]) and not any(map(_has_title_word, rows[1:])):
        is_like_next_row = value_counts[0] == value_counts[1] > 0
        if not is_like_next_row:
            return 1
    if _is_followed_by_gap(rows, 0) and not value_counts[1]:
        raise InputError(
            f"{path}, line {rows[0].line_number}: '{rows[0].text}' precedes an empty line, so it may be a "
            "title or a class. Start a title with '#', or remove the empty line after a class."
        )
    return 0


def _may_be_class(rows: Sequence[TextRow]) -> bool:
    """Return whether the first row, which has no number, may be a class like the numbered rows after it."""
    if len(re.findall(r"\w+", rows[0].text)) > 1 or _has_title_word(rows[0]) or _is_followed_by_gap(rows, 0):
        return False
    # It may be class 0, written without its id, unless another row has that id.
    return not any(count_row_values(row) == 1 and re.search(r"\b0\b", row.text) for row in rows[1:])


def _split_at_spaces(row: TextRow, titles: Sequence[str]) -> list[str]:
    """Split a row of a space-separated table. The name takes the words that exceed the column count."""
    tokens = [token.strip('"') for token in TOKEN.findall(row.text)]
    name_start = [get_column_role(title) for title in titles].index("name")
    name_end = name_start + max(len(tokens) - len(titles), 0) + 1
    return [*tokens[:name_start], " ".join(tokens[name_start:name_end]), *tokens[name_end:]]


def _align_cells(path: Path, row: TextRow, titles: Sequence[str]) -> list[str]:
    """Return one cell of `row` for each title."""
    cells = list(row.cells)
    roles = [get_column_role(title) for title in titles]
    if "colour" in roles:
        index = roles.index("colour")
        channels = cells[index : index + 3]
        if len(cells) >= len(titles) + 2 and all(re.fullmatch(r"[(\[]?\d+[)\]]?", cell) for cell in channels):
            cells[index : index + 3] = [" ".join(channels)]  # an unquoted `r,g,b`
    if "\t" in row.text and len(cells) != len(titles) and sum(map(bool, cells)) == sum(map(bool, titles)):
        values = filter(None, cells)  # repeated tabs align the columns
        cells = [next(values) if title else "" for title in titles]
    if any(cells[len(titles) :]):
        raise InputError(
            f"{path}, line {row.line_number} has more cells than the header's {len(titles)}. "
            "Quote a name that holds the delimiter."
        )
    return cells[: len(titles)] + [""] * (len(titles) - len(cells))


def _has_untitled_values(title_words: Sequence[str], rows: Sequence[TextRow]) -> bool:
    """Return whether rows below a single title hold ids or colours. Below `name`, `lane 1` is a name."""
    if title_words[-1].lower() == "name" and all(
        count_row_values(row) <= 1 and re.fullmatch(r"[^\d#]+\d*", row.text) and not any(row.cells[1:])
        for row in rows
    ):
        return False
    return all(map(count_row_values, rows))


def _parse_rows(path: Path, titles: Sequence[str], rows: Sequence[TextRow]) -> list[ClassRow]:
    """Parse the rows below the header `titles`, which is empty if there is none."""
    if not rows:
        raise InputError(f"{path} lists no classes.")
    if len(titles) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(titles)} columns; the limit is {MAX_COLUMNS}.")
    named_titles = [title for title in titles if title]
    has_one_column = all(sum(map(bool, row.cells)) == 1 for row in rows)
    if len(named_titles) == 1 and len(titles) <= len(rows[0].cells) and titles[0]:
        words = named_titles[0].split()
        roles = [get_column_role(word) for word in words]
        is_space_separated = len(words) > 1 and roles.count("name") == 1 and "colour" not in roles
        if has_one_column and is_space_separated:
            titles = words
            rows = [row._replace(cells=_split_at_spaces(row, words)) for row in rows]
        elif set(roles) & {"id", "colour", *CHANNEL_ROLES} or _has_untitled_values(words, rows):
            titles = []  # a caption, which does not say where each value is
    if not titles:
        return parse_class_list(path, rows)
    return parse_class_table(
        path, titles, [(f"line {row.line_number}", _align_cells(path, row, titles)) for row in rows]
    )


def _read_commented_header(
    path: Path, lines: Sequence[TextLine], first_row: TextRow, delimiter: str
) -> list[str]:
    """Return the titles in a comment just above `first_row`, as CVAT writes them, or an empty list."""
    comments = [(number, text.lstrip("# ")) for number, text in lines if number == first_row.line_number - 1]
    for row in split_cells(path, [line for line in comments if '"' not in line[1]], delimiter):
        roles = [get_column_role(cell) for cell in row.cells]
        if len(row.cells) == len(first_row.cells) > 1 and "name" in roles and sum(map(bool, roles)) > 1:
            return row.cells
    return []


def _parse_delimited_text(path: Path, text: str) -> list[ClassRow]:
    lines = split_lines(path, text)
    data_lines = [(number, re.split(r"\s#\s", line)[0]) for number, line in lines if not is_comment(line)]
    data_lines = [
        (number, _ARROW.sub(" -> ", line)) for number, line in data_lines if not _TABLE_RULE.fullmatch(line)
    ]
    if len(data_lines) == 1:  # all classes on one line
        for row in split_cells(path, data_lines, detect_delimiter(data_lines, "\t;|,")):
            if not all(map(get_column_role, row.cells)):
                quoted_cells = set(re.findall(r'"([^"]*)"', row.text))
                data_lines = [
                    (row.line_number, f'"{cell}"' if cell in quoted_cells else cell) for cell in row.cells
                ]
    delimiter = detect_delimiter(data_lines, _DELIMITERS)
    rows = split_cells(path, data_lines, delimiter)
    if not rows:
        raise InputError(f"{path} lists no classes.")

    header_index = _find_header(rows)
    if header_index is None:
        titles = _read_commented_header(path, lines, rows[0], delimiter)
        title_count = 0 if titles else _count_title_rows(path, rows)
        data_rows = rows[title_count:]
    else:
        titles = rows[header_index].cells
        title_count = header_index
        data_rows = rows[header_index + 1 :]
        if (
            any(map(count_row_values, rows[:title_count]))
            and len(rows[0].cells) == len(titles) > 1
            and all(rows[0].cells)
        ):
            raise InputError(f"{path}, line {rows[header_index].line_number}: a header follows class rows.")
    for row in rows[:title_count]:
        warnings.warn(f"{path}, line {row.line_number}: '{row.text}' is read as a title.", stacklevel=3)
    return _parse_rows(path, titles, data_rows)


def read_class_rows(path: Path) -> list[ClassRow]:
    """Read a class file.

    Args:
        path: A JSON or YAML document, or delimited text with one class a line, of at most 1 MB.

    Returns:
        The name, id and colour of each row in file order, for `build_class_set`. An id or a colour that
        the file does not give is None.

    Raises:
        InputError: If the file is malformed or ambiguous.
    """
    text = read_text(path, MAX_CLASS_FILE_BYTES)
    is_literal = re.match(r"""\s*(\{|\[\s*["'{])""", text)  # JSON or a Python literal in a text file
    if path.suffix.lower() in _DOCUMENT_SUFFIXES or is_literal:
        return parse_class_document(path, text)
    return _parse_delimited_text(path, text)
