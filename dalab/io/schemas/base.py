"""Parsing stored JSON with a schema, a size limit and a format version check."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from ...utils.errors import InputError

FORMAT_VERSION = 1
MAX_JSON_BYTES = 2**24


class Schema(BaseModel):
    """Base class of stored records. Unknown keys are ignored, so a field can be added within a version."""

    model_config = ConfigDict(populate_by_name=True)


def check_format_version(version: object, origin: object) -> None:
    """Raise `InputError` if `version`, which was read from `origin`, is not `FORMAT_VERSION`."""
    if str(version) != str(FORMAT_VERSION):
        raise InputError(
            f"{origin} has format {version}; this dalab reads format {FORMAT_VERSION}. Upgrade dalab."
        )


class VersionedSchema(Schema):
    """A record whose `format` key is checked before any other field is reported."""

    format: int = FORMAT_VERSION

    @field_validator("format", mode="before")
    @classmethod
    def check_version(cls, version: object) -> object:
        check_format_version(version, "it")
        return version


SchemaType = TypeVar("SchemaType", bound=Schema)


def parse_json(text: str | bytes, schema: type[SchemaType], origin: object) -> SchemaType:
    """Validate `text` against `schema`. The `InputError` names `origin` and the first invalid key."""
    try:
        return schema.model_validate_json(text)
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = first_error.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            raise InputError(f"Cannot read {origin}: {cause}") from error
        key = ".".join(map(str, first_error["loc"]))
        detail = f"'{key}': {first_error['msg']}" if key else first_error["msg"]
        raise InputError(f"{origin} is damaged: {detail}.") from error


def read_json(path: Path, schema: type[SchemaType], max_bytes: int = MAX_JSON_BYTES) -> SchemaType:
    """Read the file `path` as `schema`, unless it is larger than `max_bytes`."""
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than the {max_bytes >> 20} MB allowed.")
    return parse_json(path.read_bytes(), schema, path)
