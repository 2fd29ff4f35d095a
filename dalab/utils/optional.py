"""Importing optional dependencies."""

from importlib import import_module
from typing import Any

from .errors import InputError


def import_optional(module_name: str) -> Any:
    """Import a module of the `deploy` extra, or raise an `InputError` with the installation command."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"Cannot import {module_name} ({error}). Install it with: pip install 'dalab[deploy]'"
        ) from error
