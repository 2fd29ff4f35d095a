"""COCO JSON: polygons and run-length masks of many images in one file."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...utils.errors import InputError
from .geometry import (
    TOO_FEW_POINTS,
    Geometry,
    ImageRunLengths,
    Polygons,
    ShapeError,
    build_polygon,
    compute_box_vertices,
    decompress_run_lengths,
    parse_points,
    parse_run_lengths,
)
from .parsing import (
    BOX_WITHOUT_POLYGON,
    FIELD_ERRORS,
    get_longer_side,
    parse_class_name,
    parse_image_path,
    parse_image_size,
    remove_duplicate_frames,
    skip_invalid_element,
)
from .records import AnnotatedFrame, AnnotationSet

FORMAT_NAME = "COCO JSON"
BOX_TOLERANCE = 2  # pixels by which a `bbox` that was computed from a mask may differ from its rectangle


def is_coco_document(document: Any) -> bool:
    """Return whether parsed JSON has COCO's three lists."""
    keys = ("images", "categories", "annotations")
    return isinstance(document, dict) and all(isinstance(document.get(key), list) for key in keys)


def parse_coco(document: dict[str, Any], path: Path) -> AnnotationSet:
    """Return the annotations of a document from `path` for which `is_coco_document` is true."""
    annotations = AnnotationSet(FORMAT_NAME, path)
    names_by_id = _parse_categories(document["categories"], annotations)
    frames_by_id = _parse_images(document["images"], annotations)
    used_category_ids = set()
    ambiguous_image_ids = {}
    for entry in document["annotations"]:
        with skip_invalid_element(annotations.skipped, "annotation"):
            if "segments_info" in entry:
                raise ShapeError("panoptic annotation, whose mask is a separate PNG file")
            image_id = _parse_id(entry["image_id"])
            category_id = _parse_id(entry.get("category_id"))
            used_category_ids.add(category_id)
            frames = frames_by_id.get(image_id, [])
            if not frames:
                raise ShapeError("annotation of an unknown image")
            if len(frames) > 1:
                ambiguous_image_ids[image_id] = frames
                continue
            frames[0].add_shape(
                names_by_id.get(category_id), _parse_geometry(entry, frames[0], annotations.skipped)
            )
            if category_id not in names_by_id:
                raise ShapeError("annotation of an unknown category")
    for image_id, frames in ambiguous_image_ids.items():
        annotations.errors.append(
            f"{path}: images '{frames[0].image_path}' and '{frames[1].image_path}' have the same id "
            f"{image_id}, so their annotations are ambiguous. Give each image a unique id."
        )
    for category_id in _find_project_categories(document["categories"]) - used_category_ids:
        names_by_id.pop(category_id, None)
    annotations.class_names = list(dict.fromkeys(names_by_id.values()))
    remove_duplicate_frames(annotations)
    return annotations


def _parse_id(value: Any) -> str:
    """Return one key for 7, 7.0, "7" and "007"."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value).strip()
    return (text.lstrip("0") or "0") if text.isdigit() else text


def _parse_categories(entries: list[Any], annotations: AnnotationSet) -> dict[str, str]:
    names_by_id: dict[str, str] = {}
    conflicts = []
    for entry in entries:
        with skip_invalid_element(annotations.skipped, "category"):
            category_id = _parse_id(entry["id"])
            name = parse_class_name(entry["name"])
            if names_by_id.setdefault(category_id, name) != name:
                conflicts.append(f"'{names_by_id[category_id]}' and '{name}' have the same id {category_id}")
    if conflicts:
        raise InputError(f"{annotations.origin}: categories {conflicts[0]}. Give each category a unique id.")
    return names_by_id


def _find_project_categories(entries: list[Any]) -> set[str]:
    """Return the ids of the entries that Roboflow adds as the supercategory of all classes."""
    entries = [entry for entry in entries if isinstance(entry, dict)]
    supercategories = {str(entry.get("supercategory")) for entry in entries} - {"none"}
    return {
        _parse_id(entry.get("id"))
        for entry in entries
        if entry.get("supercategory") == "none" and str(entry.get("name")) in supercategories
    }


def _parse_images(entries: list[Any], annotations: AnnotationSet) -> dict[str, list[AnnotatedFrame]]:
    """Add a frame for each image to `annotations`, and return the frames that have each id."""
    frames_by_id: dict[str, list[AnnotatedFrame]] = {}
    for entry in entries:
        with skip_invalid_element(annotations.skipped, "image"):
            image_path = parse_image_path(entry["file_name"])
            frames = frames_by_id.setdefault(_parse_id(entry["id"]), [])
            if frames and frames[0].image_path == image_path:
                raise ShapeError("repeated image entry")
            width, height = parse_image_size(entry.get("width"), entry.get("height"), annotations.skipped)
            frame = AnnotatedFrame(
                image_path, None, width, height, annotations.origin, is_ordered_by_area=True
            )
            frames.append(frame)
            annotations.frames.append(frame)
    return frames_by_id


def _parse_geometry(entry: dict[str, Any], frame: AnnotatedFrame, skipped: Counter[str]) -> Geometry:
    """Return an annotation's outline. If it has none, add its box to `frame.ignored_regions` and raise."""
    segmentation = entry.get("segmentation")
    try:
        if not segmentation or segmentation == [[]]:
            raise ShapeError(BOX_WITHOUT_POLYGON)
        if isinstance(segmentation, dict):
            return _parse_mask(segmentation, frame)
        return _parse_polygons(entry, frame, skipped)
    except FIELD_ERRORS:
        corners = _parse_box(entry, frame)
        if corners is not None:
            frame.ignored_regions.append(build_polygon(compute_box_vertices(corners)))
        raise


def _parse_box(entry: dict[str, Any], frame: AnnotatedFrame) -> np.ndarray | None:
    """Return the top left and bottom right corners of an annotation's `bbox`, or None if it is invalid."""
    with suppress(*FIELD_ERRORS):
        corner, size = parse_points(entry["bbox"], get_longer_side(frame))
        return np.array([corner, corner + size])
    return None


def _parse_mask(segmentation: dict[str, Any], frame: AnnotatedFrame) -> ImageRunLengths:
    height, width = map(int, segmentation["size"])
    if frame.width is not None and (width, height) != (frame.width, frame.height):
        raise ShapeError("mask whose size differs from its image's")
    counts = segmentation["counts"]
    if isinstance(counts, str):
        counts = decompress_run_lengths(counts.encode())
    return ImageRunLengths(parse_run_lengths(counts, height, width), height, width)


def _parse_polygons(entry: dict[str, Any], frame: AnnotatedFrame, skipped: Counter[str]) -> Polygons:
    segmentation = entry["segmentation"]
    if not isinstance(segmentation, list):
        raise TypeError("`segmentation` must be a list or an object")
    if all(not isinstance(part, list) or _is_point(part) for part in segmentation):
        segmentation = [segmentation]  # one polygon without the enclosing list
    parts = [parse_points(part, get_longer_side(frame)) for part in segmentation]
    if len(parts) == 1 and len(parts[0]) == 2:
        # LabelMe's converter has written rectangles and circles as two points; `bbox` distinguishes them.
        corners = _parse_box(entry, frame)
        if corners is None or np.abs(corners - np.sort(parts[0], axis=0)).max() <= BOX_TOLERANCE:
            return build_polygon(compute_box_vertices(parts[0]))
    polygons = [vertices for vertices in parts if len(vertices) >= 3]
    if not polygons:
        raise ShapeError(TOO_FEW_POINTS)
    if len(polygons) < len(parts):
        skipped[TOO_FEW_POINTS] += len(parts) - len(polygons)
    return Polygons(polygons)


def _is_point(values: list[Any]) -> bool:
    return len(values) == 2 and not isinstance(values[0], list)
