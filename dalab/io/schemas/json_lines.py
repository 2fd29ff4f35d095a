"""Parsing stored JSON that holds file names, and lists with one such record a line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ...utils.errors import InputError

SchemaType = TypeVar("SchemaType", bound=BaseModel)


def parse_record(text: bytes, schema: type[SchemaType], origin: object) -> SchemaType:
    """Validate `text` against `schema`. Unlike `parse_json`, accept file names that are not valid UTF-8."""
    try:
        return schema.model_validate(json.loads(text))
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        raise InputError(f"{origin} is damaged: '{key}' is missing or invalid.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is damaged: {error}") from error


def read_json_lines(
    path: Path, schema: type[SchemaType], skip_truncated: bool = False
) -> Iterator[SchemaType]:
    """Yield each line of `path` as `schema`. With `skip_truncated`, omit a last line that has no newline."""
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            if line.endswith(b"\n") or not skip_truncated:
                yield parse_record(line, schema, f"{path}, line {line_number}")
