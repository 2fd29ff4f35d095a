"""The exception for errors that the user can fix, and helpers that validate input and collect errors."""

import difflib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


class InputError(ValueError):
    """A file or option is invalid. The message names it, and commands print it without a traceback."""


class InputErrorGroup(InputError):
    """Several input errors.

    Attributes:
        faults: The message of every error. The exception's own message may list only the first few.
    """

    def __init__(self, message: str, errors: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.messages = list(errors)


@contextmanager
def collect_errors(errors: list[str] | None) -> Iterator[None]:
    """Suppress an `InputError` of the block and append its messages to `errors`. With None, propagate it."""
    try:
        yield
    except InputError as error:
        if errors is None:
            raise
        errors.extend(error.messages if isinstance(error, InputErrorGroup) else [str(error)])


def suggest_choice(name: object, choices: Iterable[object]) -> str:
    """Return a sentence that suggests the choice closest to `name`, or lists all if none is close."""
    choice_names = [str(choice) for choice in choices]
    matches = difflib.get_close_matches(str(name), choice_names, n=1)
    return f"Did you mean '{matches[0]}'?" if matches else f"Choose from: {', '.join(choice_names)}."


def check_choice(choices: Mapping[str, T], name: str, description: str) -> T:
    """Return `choices[name]`, or raise an `InputError` with a suggestion.

    Args:
        description: What `name` selects, such as "precision".
    """
    if name not in choices:
        raise InputError(f"Unknown {description} '{name}'. {suggest_choice(name, choices)}")
    return choices[name]


@contextmanager
def prefix_config_errors(key: str) -> Iterator[None]:
    """Convert a construction error in the block to an `InputError` that starts with the config `key`."""
    try:
        yield
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"{key}: {error}") from error


def check_ratio(**values: float) -> None:
    """Raise an `InputError` that names the first keyword argument outside [0, 1]."""
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise InputError(f"`{name}` must be from 0 to 1, but got {value}.")


def check_count(minimum: int, maximum: float = math.inf, /, **values: object) -> None:
    """Raise an `InputError` that names the first keyword argument that is no integer within the bounds."""
    for name, value in values.items():
        if not isinstance(value, int) or not minimum <= value <= maximum:
            bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
            raise InputError(f"`{name}` must be an integer {bounds}, but got {value!r}.")


def raise_errors(errors: list[str], max_listed_count: int = 10, footer: str = "") -> None:
    """Raise an `InputErrorGroup` unless `errors` is empty, so that one run reports everything to fix.

    Args:
        max_listed_count: The maximum number of errors in the message. The others are counted.
        footer: The last line of the message.
    """
    if not errors:
        return
    lines = errors[:max_listed_count]
    if len(errors) > max_listed_count:
        lines.append(f"... and {len(errors) - max_listed_count} more.")
    raise InputErrorGroup("\n".join([*lines, footer]).strip(), errors)


def map_collecting_errors(function: Callable[[U], T], items: Iterable[U]) -> list[T]:
    """Return `function(item)` for each item, or raise the input errors of all items as one group."""
    results: list[T] = []
    errors: list[str] = []
    for item in items:
        with collect_errors(errors):
            results.append(function(item))
    raise_errors(errors)
    return results
