"""LabelMe JSON: the shapes of one image in each file."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from .geometry import (
    Geometry,
    PngPatch,
    ShapeError,
    build_polygon,
    compute_box_vertices,
    compute_ellipse_vertices,
    parse_points,
)
from .parsing import get_longer_side, parse_class_name, parse_image_size, skip_invalid_element
from .records import AnnotatedFrame, AnnotationSet

FORMAT_NAME = "LabelMe JSON"
POLYGON_TYPES = (
    "polygon",
    "oriented_rectangle",
    "rotation",
)  # the last is X-AnyLabeling's oriented rectangle
TYPES_WITHOUT_AREA = ("line", "linestrip", "point", "points")


def is_labelme_document(document: Any) -> bool:
    """Return whether parsed JSON is a LabelMe file."""
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        return False
    if document.keys() & {"imagePath", "imageData", "imageHeight"}:
        return True
    return any(
        isinstance(entry, dict) and entry.keys() >= {"label", "points"} for entry in document["shapes"]
    )


def add_labelme_frame(
    annotations: AnnotationSet, document: dict[str, Any], path: Path, image_path: str
) -> None:
    """Append the frame of a document from `path` for which `is_labelme_document` is true."""
    width, height = parse_image_size(
        document.get("imageWidth"), document.get("imageHeight"), annotations.skipped
    )
    frame = AnnotatedFrame(image_path, None, width, height, path)
    for entry in document["shapes"]:
        with skip_invalid_element(annotations.skipped, "shape"):
            geometry = _parse_geometry(entry, frame)
            try:
                frame.add_shape(parse_class_name(entry.get("label")), geometry)
            except ShapeError:
                frame.add_shape(None, geometry)
                raise
    annotations.frames.append(frame)


def collect_class_names(annotations: AnnotationSet) -> list[str]:
    """Return the sorted class names of all shapes, since LabelMe stores no class list."""
    names = {shape.class_name for frame in annotations.frames for shape in frame.shapes}
    # With `ignore` last, a class set made from these names has consecutive ids.
    return sorted(filter(None, names), key=lambda name: (name == "ignore", name))


def _parse_geometry(entry: dict[str, Any], frame: AnnotatedFrame) -> Geometry:
    shape_type = entry.get("shape_type") or "polygon"
    if shape_type in TYPES_WITHOUT_AREA:
        raise ShapeError(f"{shape_type} without an area")
    points = parse_points(entry["points"], get_longer_side(frame))
    if shape_type == "rectangle" and len(points) == 2:
        return build_polygon(compute_box_vertices(points))
    if shape_type in POLYGON_TYPES or shape_type == "rectangle":  # X-AnyLabeling stores all four corners
        return build_polygon(points)
    if shape_type == "circle":
        centre, edge_point = points
        radius = np.linalg.norm(edge_point - centre)
        return build_polygon(compute_ellipse_vertices(centre, np.array([radius, radius])))
    if shape_type == "mask":
        left, top = points.min(axis=0).round()
        patch = PngPatch(base64.b64decode(entry["mask"]), int(top), int(left))
        patch.decode_mask(frame.height or 0, frame.width or 0)  # raises if the PNG data is invalid
        return patch
    raise ShapeError("shape of an unknown type")
