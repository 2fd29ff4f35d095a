"""Class tables with column titles: delimited text with a header, or a list of JSON objects."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..utils.errors import InputError
from .class_colours import Colour
from .classes import MAX_LABEL_VALUE, ClassRow
from .text_rows import split_words

TableRow = tuple[str, list[str]]  # a location for error messages, such as "line 3", and the cells

INTEGER = re.compile(r"[-+]?\d{1,18}(?:\.0*)?|0[xX][0-9a-fA-F]{1,4}")
HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}(?:[fF]{2})?\b")
CHANNEL_ROLES = ("red", "green", "blue")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?\s?%?")
_ID_RANGE = re.compile(r"(\d{1,5})(?:-|\u2013|\.\.)(\d{1,5})")
_COLOUR_ITEM = re.compile(r"#\w+|(?:rgb)?[(\[][\d\s,.]*[)\]]")
_STATISTIC_TITLE = re.compile(
    r"count|weight|freq|area|size|total|ratio|percent|instances|pixels|images|num of"
)
_NAME_WORDS = [
    "name",
    "names",
    "title",
    "class",
    "classes",
    "label",
    "labels",
    "category",
    "categories",
    "list",
]
_ID_WORDS = {
    "id",
    "ids",
    "idx",
    "index",
    "code",
    "value",
    "values",
    "val",
    "number",
    "gray",
    "grey",
    "intensity",
}
_COLOUR_WORDS = {"colour", "color", "colours", "colors", "rgb", "rgba", "bgr", "hex"}
_UNUSED_TITLES = {"a", "alpha", "isthing"}  # numeric, but known to be neither ids nor colours


def get_column_role(title: str) -> str | None:
    """Return `name`, `id`, `colour`, a member of `CHANNEL_ROLES` or `unused`; None for an unknown title."""
    words = split_words(title)
    for channel in CHANNEL_ROLES:
        if set(words) - _COLOUR_WORDS - {"value"} in ({channel}, {channel[0]}):
            return channel
    if _COLOUR_WORDS.intersection(words):
        return "colour"
    if _ID_WORDS.intersection(words) or re.fullmatch(r"(train|label|class|cat|category)ids?", "".join(words)):
        return "id"
    if "".join(words) in _UNUSED_TITLES:
        return "unused"
    if words and (set(words) <= set(_NAME_WORDS) or words[-1] in ("name", "classname", "labelname")):
        return "name"
    return None


def parse_integer(text: str) -> int | None:
    """Return the integer in `text`, which a spreadsheet may have written as `1.0`, or None."""
    if not INTEGER.fullmatch(text):
        return None
    return int(text, 16) if "x" in text.lower() else int(text.partition(".")[0])


def parse_id_ranges(text: str) -> list[range]:
    """Return the ids in a text such as `7`, `3, 4` or `[0, 2-5]`, or an empty list if it holds others."""
    ranges = []
    for word in re.split(r"[\s,;/|]+", text.strip("()[] ")):
        class_id = parse_integer(word)
        bounds = _ID_RANGE.fullmatch(word)
        if class_id is not None:
            ranges.append(range(class_id, class_id + 1))
        elif bounds and int(bounds[1]) <= int(bounds[2]):
            ranges.append(range(int(bounds[1]), int(bounds[2]) + 1))
        else:
            return []
    return ranges


def parse_colour(text: str) -> Colour | None:
    """Return the colour in `#rrggbb` or in three integers from 0 to 255, with optional brackets, or None."""
    if HEX_COLOUR.fullmatch(text):
        red, green, blue = bytes.fromhex(text[1:7])
        return red, green, blue
    words = re.split(r"[\s,;]+", text.removeprefix("rgb").strip("()[] "))
    channels = [value for value in map(parse_integer, words) if value is not None and 0 <= value <= 255]
    if len(words) == len(channels) == 3:
        return channels[0], channels[1], channels[2]
    return None


def parse_colours(text: str) -> list[Colour]:
    """Return the colour in `text`, or its hex or bracketed colours; an empty list if it holds others."""
    items = [text]
    if re.fullmatch(r"[\s,;/|\[\]]*", _COLOUR_ITEM.sub("", text)):
        items = _COLOUR_ITEM.findall(text)
    colours = [colour for colour in map(parse_colour, items) if colour]
    return colours if len(colours) == len(items) else []


def may_be_colours(number_counts: Sequence[int]) -> bool:
    """Return whether lists with these lengths may be RGB or RGBA colours instead of lists of ids."""
    return 2 * sum(count in (3, 4) for count in number_counts) > len(number_counts)


def _is_numeric(cells: Sequence[str]) -> bool:
    """Return whether at least half of the non-empty cells are numbers."""
    matches = [bool(_NUMBER.fullmatch(cell)) for cell in cells if cell]
    return bool(matches) and 2 * sum(matches) >= len(matches)


def _infer_column_role(title: str, cells: Sequence[str]) -> str:
    """Return a column's role by its title and content.

    It may also be `row_index`, `numeric`, `digits` (numbers in another notation) or `text`.
    """
    role = get_column_role(title)
    values = [cell for cell in cells if cell]
    if not values:
        return "unused"
    if role == "name" and _is_numeric(values) and "name" not in title.lower():
        return "id"  # as `label` in "label,name"
    if role == "colour" and not any(re.search(r"[\d#]|^[a-fA-F]{6}$", value) for value in values):
        return "unused"  # colour names
    if role:
        return role
    if all(map(parse_colours, values)):
        return "colour"
    if title in ("", "Unnamed: 0") and list(cells) == [str(index) for index in range(len(cells))]:
        return "row_index"  # written by pandas
    if all(re.fullmatch(r"\W*\d[\d\W]*|0[xX]\w+", value) for value in values) and not _is_numeric(values):
        return "digits"
    return "numeric" if _is_numeric(values) else "text"


def _assign_columns(path: Path, titles: Sequence[str], rows: Sequence[TableRow]) -> dict[str, int]:
    """Return the column index of each role in the table, or raise if a role or a column is ambiguous."""
    columns = [tuple(cells[index] for _, cells in rows) for index in range(len(titles))]
    indices: dict[str, list[int]] = defaultdict(list)
    for index, title in enumerate(titles):
        indices[_infer_column_role(title, columns[index])].append(index)

    def format_titles(column_indices: Sequence[int]) -> str:
        return " and ".join(f"'{titles[index]}' (column {index + 1})" for index in column_indices)

    if not indices["id"]:
        indices["numeric"] += indices["digits"]
        if len(indices["numeric"]) == 1:
            index = indices["numeric"][0]
            is_statistic = _STATISTIC_TITLE.search(" ".join(split_words(titles[index])))
            if not is_statistic and all(map(parse_id_ranges, columns[index])):
                indices["id"] = [indices["numeric"].pop()]
    if indices["numeric"]:
        raise InputError(
            f"{path}: the numbers under {format_titles(indices['numeric'])} may be class ids. Title the "
            "column with the values of the label files 'id', and remove other numeric columns."
        )
    name_indices = indices["name"] or indices["text"]
    if not name_indices:
        raise InputError(f"{path} has no column of class names. Add one with the title 'name'.")

    def rank_name_title(index: int) -> int:
        words = split_words(titles[index])
        ranks = [rank for rank, word in enumerate(_NAME_WORDS) if word in words]
        return min(ranks, default=0)

    best_rank = min(map(rank_name_title, name_indices))
    indices["name"] = [index for index in name_indices if rank_name_title(index) == best_rank]
    channel_count = sum(bool(indices[channel]) for channel in CHANNEL_ROLES)
    if channel_count in (1, 2):
        raise InputError(f"{path} has only {channel_count} of the colour columns 'r', 'g' and 'b'.")

    assignment = {}
    for role in ("name", "id", *(CHANNEL_ROLES if channel_count else ["colour"])):
        if role != "colour" and len({columns[index] for index in indices[role]}) > 1:
            raise InputError(
                f"{path}: {format_titles(indices[role])} may each be the class {role}. "
                "Keep only the column that applies to the label files."
            )
        if indices[role]:
            assignment[role] = indices[role][0]
    return assignment


def parse_class_table(path: Path, titles: Sequence[str], rows: Sequence[TableRow]) -> list[ClassRow]:
    """Return the classes of a table, with an additional row for each further id or colour of a class.

    Args:
        path: The file, for error messages.
        titles: The title of each column. Text columns other than the name, such as notes, are skipped.
        rows: The location and the cells of each row, with one cell for each title.

    Raises:
        InputError: If a value is invalid, or several columns may be the ids.
    """
    columns = _assign_columns(path, titles, rows)
    classes: list[ClassRow] = []
    extra_rows: list[ClassRow] = []  # they come last, since the row index is the default id
    for location, cells in rows:
        values = {role: cells[index] for role, index in columns.items()}
        if not values["name"] or re.search(r"[\x00-\x1f]", values["name"]):
            raise InputError(f"{path}, {location}: expected a class name, got {values['name']!r}.")
        id_ranges = parse_id_ranges(values.get("id", ""))
        if len(extra_rows) + sum(map(len, id_ranges)) > MAX_LABEL_VALUE:
            raise InputError(f"{path}, {location}: the classes have more than {MAX_LABEL_VALUE} ids.")
        ids = [class_id for id_range in id_ranges for class_id in id_range]
        if "id" in values and not ids:
            raise InputError(
                f"{path}, {location}: expected an integer under '{titles[columns['id']]}', "
                f"got {values['id']!r}."
            )
        colour_text = values.get("colour") or " ".join(values.get(role, "") for role in CHANNEL_ROLES).strip()
        colours = parse_colours(colour_text) or parse_colours(f"#{colour_text}")
        if colour_text and not colours:
            raise InputError(
                f"{path}, {location}: expected a colour as '#rrggbb' or three integers from 0 to 255, "
                f"got {colour_text!r}."
            )
        if "colour" in columns and "bgr" in split_words(titles[columns["colour"]]):
            colours = [colour[::-1] for colour in colours]
        name = values["name"]
        first_colour = colours[0] if colours else None
        extra_rows += [(name, class_id, first_colour) for class_id in ids[1:]]
        extra_rows += [(name, ids[0] if ids else len(classes), colour) for colour in colours[1:]]
        classes.append((name, ids[0] if ids else None, first_colour))
    return classes + extra_rows
