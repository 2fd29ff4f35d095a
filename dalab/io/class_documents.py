"""Class lists in JSON and YAML documents."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from ..utils.errors import InputError
from .class_colours import BLACK
from .class_tables import (
    get_column_role,
    may_be_colours,
    parse_class_table,
    parse_colour,
    parse_colours,
    parse_id_ranges,
    parse_integer,
)
from .classes import BACKGROUND_NAME, VOID_ID, ClassRow, ClassSet, normalize_class_name

_CONTAINER_KEYS = ("id2label", "label2id", "classes", "labels", "categories", "class_names", "names")
_YOLO_KEYS = {"nc", "path", "train", "val"}
_YOLO_FILE_STEMS = ("data", "dataset")
_MAX_LIST_LENGTH = 256
_MAX_OBJECT_KEYS = 100


def _build_mapping(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict, but refuse a repeated key, whose first value both parsers would drop silently."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key '{key}' occurs {count} times")
    return dict(pairs)


class _StringLoader(yaml.BaseLoader):
    """Constructs only strings, lists and dicts: it runs no code, and a class named `no` is no boolean."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _build_mapping(
            [(self.construct_scalar(key), self.construct_object(value, deep)) for key, value in node.value]  # type: ignore[arg-type]
        )


def _is_short_list(value: object) -> bool:
    """Return whether `value` is a list of numbers or short strings that fits a table cell."""
    return (
        isinstance(value, list)
        and len(value) <= _MAX_LIST_LENGTH
        and all(isinstance(item, str | int | float) and len(str(item)) <= 32 for item in value)
    )


def _format_cell(value: object) -> str:
    """Return a scalar, or a short list of scalars or colours, as a table cell, and anything else as ''."""
    if isinstance(value, list) and _is_short_list(value):
        return " ".join(map(str, value))
    if isinstance(value, list) and len(value) <= _MAX_LIST_LENGTH:
        are_colours = all(
            isinstance(item, list) and len(item) == 3 and _is_short_list(item) for item in value
        )
        return " ".join(f"({_format_cell(item)})" for item in value) if are_colours else ""
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _prepend_background(rows: list[ClassRow]) -> list[ClassRow]:
    """Add class 0 for the pixels that no polygon covers, unless the list has a background class."""
    if not rows or any(normalize_class_name(name) == BACKGROUND_NAME for name, _, _ in rows):
        return rows
    shifted_rows: list[ClassRow] = [
        (name, (index if class_id is None else class_id) + 1, colour)
        for index, (name, class_id, colour) in enumerate(rows)
    ]
    return [(BACKGROUND_NAME, 0, BLACK if rows[0][2] else None), *shifted_rows]


def _parse_records(path: Path, records: Sequence[dict[str, Any]]) -> list[ClassRow]:
    titles = list(dict.fromkeys(key for record in records for key in record))
    if len(titles) > _MAX_OBJECT_KEYS:
        raise InputError(f"{path}: the classes have {len(titles)} keys; the limit is {_MAX_OBJECT_KEYS}.")
    rows = [
        (f"entry {number}", [_format_cell(record.get(title)) for title in titles])
        for number, record in enumerate(records, 1)
    ]
    return parse_class_table(path, titles, rows)


def _parse_objects(path: Path, objects: Sequence[dict[str, Any]]) -> list[ClassRow]:
    """Parse a list with one object for each class."""
    keys = {key for item in objects for key in item}
    is_cvat = {"name", "attributes"} <= keys
    if is_cvat and "id" in keys and "type" not in keys:
        if all(_format_cell(item.get("id")) != "0" for item in objects):  # database keys start at 1
            raise InputError(
                f"{path}: 'id' may be CVAT's database key or the value in label files. Remove the key 'id' "
                "for the former, or 'attributes' for the latter."
            )
        is_cvat = False
    if is_cvat or {"title", "shape"} <= keys:
        # CVAT's and Supervisely's `id` is a database key, not a value in label files.
        records = [
            {"name": item.get("name", item.get("title")), "color": item.get("color")} for item in objects
        ]
        return _prepend_background(_parse_records(path, records))
    if {"readable", "evaluate"} <= keys:  # Mapillary Vistas, whose `name` is a path in its class hierarchy
        names = {_format_cell(item.get("readable")) for item in objects}
        name_key = "readable" if len(names) == len(objects) else "name"
        objects = [
            {"name": item.get(name_key), "id": index, "color": item.get("color")}
            for index, item in enumerate(objects)
        ]
    if not any(get_column_role(key) == "name" for key in keys):
        return []
    return _parse_records(path, objects)


def _parse_mapping(path: Path, mapping: dict[str, Any]) -> list[ClassRow]:
    """Parse a mapping between class names and ids, colours or objects, in either direction."""
    key_title = "name"
    if all(parse_integer(key) is not None for key in mapping):
        key_title = "id"
    elif all(map(parse_colour, mapping)):
        key_title = "colour"

    if all(isinstance(value, dict) for value in mapping.values()):
        roles = {get_column_role(key) for value in mapping.values() for key in value}
        if not roles & {"name", "id", "colour"}:
            return []
        # The space keeps the title apart from an equal key of the objects, so that a conflict is reported.
        return _parse_records(path, [{f"{key_title} ": key, **value} for key, value in mapping.items()])
    cells = [_format_cell(value) for value in mapping.values()]
    id_counts = [len(parse_id_ranges(cell)) for cell in cells]
    if key_title != "name":
        value_title = "name"
    elif all(id_counts) and not may_be_colours(id_counts) and not any("(" in cell for cell in cells):
        value_title = "id"
    elif 2 * sum(bool(parse_colours(cell)) for cell in cells) >= len(cells):
        value_title = "colour"
    else:
        return []
    if value_title == "name" and any(isinstance(value, list) for value in mapping.values()):
        return []
    return _parse_records(path, [{key_title: key, value_title: value} for key, value in mapping.items()])


def _parse_stored_class_set(path: Path, content: dict[str, Any]) -> list[ClassRow]:
    """Parse the result of `ClassSet.to_json`."""
    try:
        classes = ClassSet(**content)
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is not a valid class set: {error}") from error
    ids_by_name = dict(zip(classes.names, classes.ids, strict=True))
    records: list[dict[str, Any]] = [
        {"name": name or "void", "id": class_id} for class_id, name in classes.get_names_by_id().items()
    ]
    for colour, name in classes.get_names_by_colour().items():
        records.append(
            {"name": name or "void", "id": ids_by_name.get(name or "", VOID_ID), "color": list(colour)}
        )
    return _parse_records(path, records)


def _parse_collection(path: Path, content: object) -> list[ClassRow]:
    """Parse a list or mapping with one entry for each class. Return no rows for anything else."""
    if not content:
        return []
    if isinstance(content, dict):
        return _parse_mapping(path, content)
    if isinstance(content, list) and all(isinstance(item, str) for item in content):
        return _parse_records(path, [{"name": name} for name in content])
    if isinstance(content, list) and all(isinstance(item, dict) for item in content):
        return _parse_objects(path, content)
    return []


def _parse_yolo_config(path: Path, content: dict[str, Any]) -> list[ClassRow]:
    """Parse a data.yaml. Unless it has `masks_dir`, its labels are polygons, which need a background."""
    rows = _parse_collection(path, content["names"])
    if rows and "nc" in content and parse_integer(_format_cell(content["nc"])) != len(rows):
        raise InputError(f"{path}: nc is {_format_cell(content['nc'])}, but there are {len(rows)} names.")
    if content.get("label_mapping"):
        raise InputError(
            f"{path} has a label_mapping, so its ids are not the values of the label files. "
            "Write a class file that lists each of those values with its class name."
        )
    if "masks_dir" in content or any(normalize_class_name(name) == BACKGROUND_NAME for name, _, _ in rows):
        return rows
    if len(rows) < 2:
        return _prepend_background(rows)  # a mask of one class has its background at 0
    # The background comes last, so that the written ids also hold for masks. One id stays unused, so
    # that masks with the background at 0 and every class at its id plus 1 are refused, not misread.
    last_id = max(index if class_id is None else class_id for index, (_, class_id, _) in enumerate(rows))
    return [*rows, (BACKGROUND_NAME, last_id + 2, BLACK if rows[0][2] else None)]


def _parse_parallel_lists(path: Path, content: dict[str, Any], names_key: str) -> list[ClassRow]:
    """Parse a list of names with the lists of ids or colours beside it, as in MMSegmentation's metainfo."""
    names = content[names_key]
    columns = {"name": names}
    for key, values in content.items():
        title = "color" if key == "palette" else key
        if not isinstance(values, list) or get_column_role(title) not in ("id", "colour"):
            continue
        if len(values) != len(names):
            raise InputError(
                f"{path} has {len(names)} entries in '{names_key}' but {len(values)} in '{key}'."
            )
        columns[title] = values
    return _parse_records(
        path, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )


def _parse_document(path: Path, content: object, is_yaml: bool) -> list[ClassRow]:
    if not isinstance(content, dict):
        return _parse_collection(path, content)
    if isinstance(content.get("names"), list | dict):
        if "ids" in content or "palette" in content:
            return _parse_stored_class_set(path, content)
        has_yolo_name = is_yaml and path.stem.lower() in _YOLO_FILE_STEMS
        if has_yolo_name or _YOLO_KEYS.intersection(content) or "label_mapping" in content:
            return _parse_yolo_config(path, content)
    for key in _CONTAINER_KEYS:
        collection = content.get(key)
        if isinstance(collection, dict) and "names" in collection:  # a run.json or manifest.json
            return _parse_stored_class_set(path, collection)
        is_name_list = isinstance(collection, list) and all(isinstance(item, str) for item in collection)
        if collection and is_name_list and not parse_colour(_format_cell(collection)):
            return _parse_parallel_lists(path, content, key)
        if isinstance(collection, list | dict) and not parse_colour(_format_cell(collection)):
            return _parse_collection(path, collection)
    return _parse_collection(path, content)


def parse_class_document(path: Path, text: str) -> list[ClassRow]:
    """Return the classes in `text`, the content of `path`. It is JSON if the suffix says so, else YAML."""
    is_yaml = path.suffix.lower() != ".json"
    try:
        if is_yaml:
            content = yaml.load(text, _StringLoader)
        else:
            content = json.loads(text, object_pairs_hook=_build_mapping)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid {'YAML' if is_yaml else 'JSON'}: {error}") from error
    rows = _parse_document(path, content, is_yaml)
    if not rows:
        raise InputError(
            f"{path} lists no classes in a known format. A class file is text or CSV with one class a line; "
            "YOLO's data.yaml; or JSON or YAML with a list of names, a list of objects with name, id and "
            "color, a mapping between names and ids or colours, or one of those under 'classes', 'labels', "
            "'categories' or 'id2label'."
        )
    return rows
