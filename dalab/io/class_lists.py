"""Class lists without a header, in which the layout of the numbers identifies ids and colours."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path
from statistics import mode

from ..utils.errors import InputError
from .class_tables import (
    HEX_COLOUR,
    INTEGER,
    TableRow,
    may_be_colours,
    parse_class_table,
    parse_colour,
    parse_colours,
    parse_id_ranges,
    parse_integer,
)
from .classes import VOID_NAMES, ClassRow, normalize_class_name
from .text_rows import TextRow

# A quoted name, a bracketed colour or a word.
TOKEN = re.compile(r'"[^"]*"|(?:rgb)?[(\[][\d\s,.]*[)\]]|\S+')
_BRACKETED_ID = re.compile(r"[(\[]?(\d+)[)\]]")
_SEPARATOR = r"(?:->|[-\u2013\u2014])"
_ATTACHED_NUMBER = re.compile(r"^\W?\d+[\W_]|[\W_]\d+\W?$")

# Column titles by the kind of each value: `n` is a number, `c` a colour and `_` the name.
_TITLES_BY_LAYOUT = {
    "": [],
    "n": ["id"],
    "c": ["colour"],
    "nc": ["id", "colour"],
    "cn": ["colour", "id"],
    "nnn": ["r", "g", "b"],
    "nnnn": ["id", "r", "g", "b"],
    "nnn_n": ["r", "g", "b", "id"],
}
_HEADER_ADVICE = "Add a header such as 'id,name,r,g,b', or quote names that hold numbers or delimiters."


@dataclass
class _ListEntry:
    """A row, split around its name.

    Attributes:
        names: The text cells, of which a valid row has one.
        prefix: The values in cells before the name's.
        leading: The values before the name in its cell. Numbers here may be part of the name.
        trailing: The values after the name in its cell. Numbers here may be part of the name.
        suffix: The values in cells after the name's.
    """

    line_number: int
    names: list[str]
    prefix: list[str]
    leading: list[str]
    trailing: list[str]
    suffix: list[str]

    def split_values(self, leading_count: int, trailing_count: int) -> tuple[str, list[str], list[str]]:
        """Return the name and the values before and after it, given how many in its cell are values."""
        name_end = max(len(self.trailing) - trailing_count, 0)
        name = " ".join([*self.leading[leading_count:], *self.names, *self.trailing[:name_end]])
        before = self.prefix + list(map(_remove_brackets, self.leading[:leading_count]))
        after = list(map(_remove_brackets, self.trailing[name_end:])) + self.suffix
        if before:
            name = re.sub(f"^{_SEPARATOR} ", "", name)
        if after:
            name = re.sub(f" {_SEPARATOR}$", "", name)
        return name, _join_colours(before), _join_colours(after)


def _remove_brackets(token: str) -> str:
    """Return the number in `(2)`, `[2]` or `2)`, and any other token unchanged."""
    match = _BRACKETED_ID.fullmatch(token)
    return match[1] if match else token


def _join_colours(values: Sequence[str]) -> list[str]:
    """Return `values` with each run of colours joined into one value."""
    joined_values = []
    for is_colour, run in groupby(values, lambda value: bool(parse_colours(value))):
        if is_colour:
            joined_values.append(
                " ".join(f"#{bytes(rgb).hex()}" for text in run for rgb in parse_colours(text))
            )
        else:
            joined_values.extend(run)
    return joined_values


def _is_value(token: str) -> bool:
    return bool(
        INTEGER.fullmatch(_remove_brackets(token)) or HEX_COLOUR.fullmatch(token) or parse_colour(token)
    )


def _split_value_cell(cell: str) -> list[str]:
    """Return the numbers and colours of a cell that holds nothing else, otherwise an empty list."""
    if parse_colour(cell):
        return [cell]
    tokens = [token.strip("()[]") for token in TOKEN.findall(cell.replace(",", " "))]
    return tokens if all(map(_is_value, tokens)) else []


def _parse_entry(row: TextRow) -> _ListEntry:
    entry = _ListEntry(row.line_number, [], [], [], [], [])
    quoted_texts = [text.replace('""', '"') for text in re.findall(r'"((?:[^"]|"")+)"', row.text)]
    quoted_name = next((text.strip() for text in quoted_texts if not _split_value_cell(text)), "")
    for cell in filter(None, row.cells):
        values = _split_value_cell(cell)
        if values:
            (entry.suffix if entry.names else entry.prefix).extend(values)
            continue
        if quoted_name and quoted_name in cell:
            before, _, after = cell.partition(quoted_name)
            tokens = [*TOKEN.findall(before.rstrip('"')), quoted_name, *TOKEN.findall(after.lstrip('"'))]
        else:
            tokens = TOKEN.findall(cell)
        # Splitting `road (1,2,3)` at commas leaves an opening bracket on the first number.
        tokens = [re.sub(r"^(?:rgb)?[(\[](?=\d+$)|(?<=\d),$", "", token) for token in tokens]
        entry.leading = list(takewhile(_is_value, tokens))
        tokens = tokens[len(entry.leading) :]
        entry.trailing = list(takewhile(_is_value, reversed(tokens)))[::-1]
        entry.names.append(" ".join(tokens[: len(tokens) - len(entry.trailing)]))
        entry.leading = _join_colours(entry.leading)
        entry.trailing = _join_colours(entry.trailing)
    return entry


def count_row_values(row: TextRow) -> int:
    """Return the number of cells or words in `row` that may be ids or colour values."""
    entry = _parse_entry(row)
    return len(entry.prefix + entry.leading + entry.trailing + entry.suffix)


def _get_layout(before: Sequence[str], after: Sequence[str]) -> str:
    """Return the key into `_TITLES_BY_LAYOUT` for the values before and after a name."""
    layout = "".join("n" if INTEGER.fullmatch(value) else "c" for value in (*before, *after))
    return "nnn_n" if layout == "nnnn" and len(before) == 3 else layout


def _count_values_in_name_cell(path: Path, entries: Sequence[_ListEntry]) -> tuple[int, int]:
    """Return how many leading and trailing tokens of the name's cell are values and not part of the name.

    A value occurs in every row, whereas only some names end in a number.
    """
    first = entries[0]
    leading_count = min(len(entry.leading) for entry in entries)
    trailing_count = min(len(entry.trailing) for entry in entries)
    delimited_layout = _get_layout(first.prefix, first.suffix)
    if delimited_layout and delimited_layout in _TITLES_BY_LAYOUT:
        _, before, after = first.split_values(leading_count, trailing_count)
        if _get_layout(before, after) not in _TITLES_BY_LAYOUT:
            return 0, 0
        if trailing_count == 1 and INTEGER.fullmatch(first.trailing[-1]):
            raise InputError(
                f"{path}, line {first.line_number}: {first.trailing[-1]} may be an id or part of the name. "
                f"{_HEADER_ADVICE}"
            )
        return leading_count, trailing_count

    # Without delimiters, a row that lacks a value looks like the others having numbered names.
    numbered = [entry for entry in entries if len(entry.trailing) > trailing_count]
    stem_counts = Counter(normalize_class_name(entry.names[0]) for entry in numbered)
    has_series = any(count > 1 for count in stem_counts.values())
    has_id = leading_count in (1, 4)
    are_names = has_id or has_series or 2 * len(numbered) < len(entries)
    if not are_names or VOID_NAMES.intersection(stem_counts):
        trailing_count = max(len(entry.trailing) for entry in entries)
    return max(len(entry.leading) for entry in entries) if not has_id else leading_count, trailing_count


def _check_id_precedes_colour(path: Path, rows: Sequence[TableRow]) -> None:
    """Raise if four numbers in a row look like RGBA or a colour and an id, not an id and a colour."""

    def is_consecutive(values: Sequence[int]) -> bool:
        return len(set(values)) == len(values) == max(values) - min(values) + 1

    first_values = [parse_integer(cells[1]) or 0 for _, cells in rows]
    last_values = [parse_integer(cells[-1]) or 0 for _, cells in rows]
    if not is_consecutive(first_values) and (is_consecutive(last_values) or set(last_values) == {255}):
        raise InputError(f"{path}: the four numbers may be id,r,g,b, r,g,b,id or r,g,b,a. {_HEADER_ADVICE}")


def _find_id_list_column(rows: Sequence[TextRow]) -> int | None:
    """Return the index of the column of id lists in rows of two cells, such as `road: 3, 4`, or None."""
    if any(len(row.cells) != 2 for row in rows):
        return None
    for index in (0, 1):
        cells = [row.cells[index] for row in rows]
        counts = [len(parse_id_ranges(cell)) for cell in cells]
        has_list = any(re.search(r"\d[-,;/]", cell) for cell in cells)
        if has_list and all(counts) and not may_be_colours(counts):
            return index
    return None


def _check_no_attached_ids(path: Path, rows: Sequence[TextRow], names: Sequence[str]) -> None:
    """Raise if every name holds a number, as `2-car` does, unless they are a series such as `lane_1`."""
    stems = {_ATTACHED_NUMBER.sub("", name) for name in names}
    is_quoted = all('"' in row.text for row in rows)
    if all(map(_ATTACHED_NUMBER.search, names)) and len(stems) == len(names) and not is_quoted:
        raise InputError(
            f"{path}, line {rows[0].line_number}: the number in '{names[0]}' may be an id or part of the "
            f"name. {_HEADER_ADVICE}"
        )


def parse_class_list(path: Path, rows: Sequence[TextRow]) -> list[ClassRow]:
    """Return the classes of rows that each hold a name, and all an id, a colour, both or neither.

    Args:
        path: The file, for error messages.
        rows: At least one row, without titles.
    """
    id_column = _find_id_list_column(rows)
    if id_column is not None:
        titles = ["name", "id"] if id_column else ["id", "name"]
        return parse_class_table(path, titles, [(f"line {row.line_number}", row.cells) for row in rows])
    entries = [_parse_entry(row) for row in rows]
    for entry, row in zip(entries, rows, strict=True):
        if len(entry.names) != 1:
            raise InputError(
                f"{path}, line {row.line_number}: expected one class name in '{row.text}'. {_HEADER_ADVICE}"
            )
    value_counts = _count_values_in_name_cell(path, entries)
    split_entries = [entry.split_values(*value_counts) for entry in entries]
    layouts = [_get_layout(before, after) for _, before, after in split_entries]
    expected_layout = mode(layouts)
    table_rows = []
    for row, layout, (name, before, after) in zip(rows, layouts, split_entries, strict=True):
        has_colour_in_name = any(parse_colour(token) for token in TOKEN.findall(name))
        if layout != expected_layout or layout not in _TITLES_BY_LAYOUT or has_colour_in_name:
            raise InputError(
                f"{path}, line {row.line_number}: expected a class name with an id, a colour or both, "
                f"alike in all lines, got '{row.text}'. {_HEADER_ADVICE}"
            )
        table_rows.append((f"line {row.line_number}", [name, *before, *after]))
    if "id" not in _TITLES_BY_LAYOUT[expected_layout]:
        _check_no_attached_ids(path, rows, [name for name, _, _ in split_entries])
    if expected_layout == "nnnn" and len(split_entries[0][1]) != 1:
        _check_id_precedes_colour(path, table_rows)
    return parse_class_table(path, ["name", *_TITLES_BY_LAYOUT[expected_layout]], table_rows)
