"""YOLO segmentation labels: normalized polygons in one text file per image, and class names in data.yaml."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import yaml

from ...ops import IGNORE_INDEX
from ...utils.errors import InputError
from .geometry import Polygons, ShapeError, compute_box_vertices
from .parsing import (
    BOX_WITHOUT_POLYGON,
    get_relative_stem,
    parse_class_name,
    read_file_bytes,
    skip_invalid_element,
)
from .records import AnnotatedFrame, AnnotationSet

FORMAT_NAME = "YOLO polygons"
MAX_TEXT_BYTES = 64 * 2**20
MAX_YAML_BYTES = 2**20
MAX_PARENT_COUNT = 3
MAX_OVERSHOOT = 0.5  # how far a normalized coordinate may be outside 0..1
DATASET_FILE_NAMES = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml")
# A class index and four numbers. Other delimiters match too, so that such a file is reported.
NUMERIC_ROW = re.compile(r"^[ \t]*\d+(\.0*)?([ \t,;]+[-+.\d][-+.\de]*){4}", re.MULTILINE | re.IGNORECASE)
# A class index and four numbers between -2 and 2 (or with a negative exponent), which identifies the format.
NORMALIZED_ROW = re.compile(
    r"^[ \t]*\d+(\.0*)?([ \t]+-?([01]([.,]\d*)?(e\+?0+)?|\.\d+|\d(\.\d*)?e-\d+)(?!\S)){4}",
    re.MULTILINE | re.IGNORECASE,
)


def read_yolo_class_names(path: Path) -> list[str]:
    """Return the `names` of a YOLO dataset file such as data.yaml, in the order of their class indices.

    Raises:
        InputError: If the file has no `names` that are a list, or a mapping from the indices 0 to N-1.
    """
    try:
        document = yaml.safe_load(read_file_bytes(path, MAX_YAML_BYTES))
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    names = document.get("names") if isinstance(document, dict) else None
    if names is not None and "kpt_shape" in document:
        # Rows of keypoints cannot be distinguished from rows of polygon vertices.
        raise InputError(f"{path} has 'kpt_shape', so its labels are keypoints, not segmentation polygons.")
    if isinstance(names, dict):
        names_by_index = {str(index): name for index, name in names.items()}
        if names_by_index.keys() != {str(index) for index in range(len(names))}:
            raise InputError(f"{path}: the keys of 'names' must be the class indices 0 to {len(names) - 1}.")
        names = [names_by_index[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not names:
        raise InputError(f"{path} has no 'names' with a list or a mapping of class names.")
    class_names = []
    for index, name in enumerate(names):
        try:
            class_names.append(parse_class_name(name))
        except ShapeError as error:
            raise InputError(
                f"{path}: class {index} in 'names' is empty or not text. Write a name in quotes."
            ) from error
    return class_names


def read_label_text(path: Path) -> str:
    """Return the content of a text file that may hold YOLO labels."""
    try:
        return read_file_bytes(path, MAX_TEXT_BYTES).decode("utf-8-sig").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def is_yolo_text(text: str) -> bool:
    """Return whether `text` has a row of a class index and normalized coordinates."""
    return NORMALIZED_ROW.search(text) is not None


def read_yolo_directory(directory: Path, files: Sequence[Path]) -> AnnotationSet:
    """Read the label files among `files`. An empty one is an image of background only.

    Args:
        directory: The directory that contains `files`.
        files: The recursive listing of `directory`.

    Returns:
        The annotations, named by the nearest data.yaml. Without one, each class index is its own name.
    """
    class_names = _find_class_names(directory, files)
    has_class_names = class_names is not None
    names_by_index = {
        float(index): name for index, name in enumerate(class_names or map(str, range(IGNORE_INDEX)))
    }
    annotations = AnnotationSet(FORMAT_NAME, directory, has_class_names=has_class_names)
    for path in files:
        if path.suffix.lower() != ".txt" or path.name.lower() == "classes.txt":
            continue
        try:
            text = read_label_text(path)
        except InputError as error:
            annotations.errors.append(str(error))
            continue
        rows = [
            line.split() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")
        ]
        if text.strip() and not NUMERIC_ROW.search(text):
            continue  # a README, a class list or a split list
        frame = AnnotatedFrame(
            get_relative_stem(path, directory), None, None, None, path, is_ordered_by_area=True
        )
        frame.is_annotated = not rows
        for row in rows:
            with skip_invalid_element(annotations.skipped, "line"):
                _add_row(frame, row, names_by_index)
        if rows and not frame.shapes and not frame.ignored_regions:
            annotations.errors.append(
                f"{path}: expected lines of a class index and x y coordinates from 0 to 1, separated by "
                f"spaces, not '{' '.join(rows[0])[:40]}'."
            )
        annotations.frames.append(frame)
    used_names = {shape.class_name for frame in annotations.frames for shape in frame.shapes}
    names = dict.fromkeys(names_by_index.values())
    annotations.class_names = [name for name in names if has_class_names or name in used_names]
    return annotations


def _find_class_names(directory: Path, files: Sequence[Path]) -> list[str] | None:
    """Return the class names of the dataset files in `directory`, or else in its nearest parent with one."""
    candidate_groups = [[path for path in files if path.name.lower() in DATASET_FILE_NAMES]]
    # A symlinked directory belongs to the dataset that links to it, so the path is not resolved.
    absolute_directory = Path(os.path.abspath(directory))
    for parent in [absolute_directory, *absolute_directory.parents][: MAX_PARENT_COUNT + 1]:
        candidate_groups.append([parent / name for name in DATASET_FILE_NAMES if (parent / name).is_file()])
    for paths in filter(None, candidate_groups):
        class_names = read_yolo_class_names(paths[0])
        for path in paths[1:]:
            if read_yolo_class_names(path) != class_names:
                raise InputError(f"{paths[0]} and {path} name different classes. Keep one.")
        return class_names
    # labelImg lists the names beside the labels. With `background`, it is more likely a class file for dalab.
    if (directory / "classes.txt").is_file():
        lines = read_label_text(directory / "classes.txt").splitlines()
        class_names = [parse_class_name(line) for line in lines if line.strip()]
        return None if "background" in class_names else class_names or None
    return None


def _add_row(frame: AnnotatedFrame, row: list[str], names_by_index: Mapping[float, str]) -> None:
    class_index = float(row[0])
    coordinate_count = (len(row) - 1) // 2 * 2  # predictions end with a confidence
    if coordinate_count < 4:
        raise ShapeError("line with fewer than 4 coordinates")
    points = np.array(row[1 : 1 + coordinate_count], float).reshape(-1, 2)
    if not ((points >= -MAX_OVERSHOOT) & (points <= 1 + MAX_OVERSHOOT)).all():
        raise ShapeError("shape with coordinates far outside 0 to 1")
    if len(points) == 2:
        centre, size = points
        vertices = compute_box_vertices(np.array([centre - size / 2, centre + size / 2]))
        frame.ignored_regions.append(Polygons([vertices], is_normalized=True))
        raise ShapeError(BOX_WITHOUT_POLYGON)
    frame.add_shape(names_by_index.get(class_index), Polygons([points], is_normalized=True))
    if class_index not in names_by_index:
        raise ShapeError("polygon whose class index is not in data.yaml")
