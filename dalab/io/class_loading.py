"""Resolving the `classes` and `label_format` options, which may name files."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..utils.errors import InputError, suggest_choice
from .classes import BUILT_IN_CLASS_SETS, ClassSet, ClassSetSource, build_class_set
from .label_discovery import read_class_file, read_source_classes
from .label_formats import LabelFormatSource
from .output_directory import read_output_classes

_ANNOTATION_KEY = re.compile(rb'"(annotations|shapes)"\s*:\s*\[')
MAX_CLASS_FILE_BYTES = 2**20


def _holds_labels(path: Path) -> bool:
    """Return whether `path` is an export of labels instead of a class file."""
    suffix = path.suffix.lower()
    if suffix == ".json" and path.is_file():
        return path.stat().st_size > MAX_CLASS_FILE_BYTES or bool(_ANNOTATION_KEY.search(path.read_bytes()))
    return path.is_dir() or suffix in (".xml", ".zip")


def load_classes(classes: ClassSetSource) -> ClassSet:
    """Return the class set that the `classes` option describes.

    Args:
        classes: The name of a built-in set, a class file, labels that name their classes (an export or an
            output of dalab), a list of names, or the result of `ClassSet.to_json`.
    """
    if isinstance(classes, ClassSet):
        return classes
    if isinstance(classes, Mapping):
        return ClassSet(**classes)
    if not isinstance(classes, str | Path):
        return build_class_set([(name, None, None) for name in classes])
    if str(classes).lower() in BUILT_IN_CLASS_SETS:
        return BUILT_IN_CLASS_SETS[str(classes).lower()]
    path = Path(classes).expanduser()
    if not path.exists():
        raise InputError(
            f"`classes`='{classes}' is neither a file, a directory nor a built-in class set. "
            f"{suggest_choice(classes, BUILT_IN_CLASS_SETS)}"
        )
    if _holds_labels(path):
        return read_output_classes(path) or read_source_classes(path)
    return read_class_file(path)


def load_label_format_file(label_format: LabelFormatSource) -> LabelFormatSource:
    """Return the class set of a `label_format` that is the path of a class file, or any other unchanged."""
    is_path = isinstance(label_format, str | Path) and Path(str(label_format)).suffix
    return load_classes(str(label_format)) if is_path else label_format
