"""Detecting the annotation format of a file or a directory from its content."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from ...ops import IGNORE_INDEX
from ...utils.errors import InputError
from . import coco, cvat, labelme, yolo
from .parsing import MAX_ANNOTATION_BYTES, MISSING_IMAGE_SIZE, get_relative_stem, read_file_bytes
from .records import AnnotationSet

MAX_CLASS_COUNT = IGNORE_INDEX - 2  # besides `background`
HEADER_BYTES = 4096
MAX_NAMES_SHOWN = 6
# The start of a file that was meant to be an annotation, even if it cannot be parsed.
ANNOTATION_HEADER = re.compile(
    rb'"(shapes|imagePath|annotations|categories|licenses|file_name)"|<annotations\b'
)
CITYSCAPES_HEADER = b'"imgHeight"'


def read_annotations(path: Path, files: Sequence[Path] = ()) -> AnnotationSet | None:
    """Read vector annotations, detecting their format from the content.

    Args:
        path: A COCO, LabelMe or CVAT file, or a directory with LabelMe files, YOLO label files, or exactly
            one COCO or CVAT file.
        files: For a directory, its recursive listing of .json, .xml, .txt, .yaml and .yml files.

    Returns:
        The annotations, or None if `path` is a directory without any.

    Raises:
        InputError: If `path` is a file of another format, a directory with several annotation sets, or has
            only unusable annotations, such as boxes.
    """
    annotations = _read_directory(path, files) if path.is_dir() else _read_file(path)
    if annotations is not None:
        _check_annotations(annotations)
    return annotations


def _read_file(path: Path) -> AnnotationSet:
    document = _load_document(path)
    if labelme.is_labelme_document(document):
        annotations = AnnotationSet(labelme.FORMAT_NAME, path)
        labelme.add_labelme_frame(annotations, document, path, path.stem)
        annotations.class_names = labelme.collect_class_names(annotations)
        return annotations
    if not _is_multi_image_document(document):
        raise InputError(
            f"{path} holds {_describe_document(document)}. Expected COCO JSON (with 'images', 'categories' "
            "and 'annotations'), LabelMe JSON (with 'shapes') or CVAT XML (with <annotations>)."
        )
    return _parse_multi_image_document(document, path)


def _read_directory(directory: Path, files: Sequence[Path]) -> AnnotationSet | None:
    labelme_annotations = AnnotationSet(labelme.FORMAT_NAME, directory)
    multi_image_paths = []
    multi_image_document = None
    errors_by_path = {}
    for path in files:
        # A Cityscapes directory has thousands of large polygon files beside its masks.
        if path.suffix.lower() not in (".json", ".xml") or CITYSCAPES_HEADER in _read_header(path):
            continue
        try:
            document = _load_document(path)
        except InputError as error:
            errors_by_path[path] = str(error)
            continue
        if labelme.is_labelme_document(document):
            labelme.add_labelme_frame(labelme_annotations, document, path, get_relative_stem(path, directory))
        elif _is_multi_image_document(document):
            multi_image_paths.append(path)
            multi_image_document = document

    yolo_path = next(filter(_is_yolo_file, files), None)
    sources = [path.relative_to(directory).as_posix() for path in multi_image_paths]
    if labelme_annotations.frames:
        sources.append(f"LabelMe files such as {labelme_annotations.frames[0].origin.name}")
    if yolo_path is not None:
        sources.append(f"YOLO files such as {yolo_path.name}")
    if len(sources) > 1:
        raise InputError(
            f"{directory} holds {len(sources)} annotation sets: {_join_names(sources)}. "
            "Give one file, or a directory with one format."
        )

    if labelme_annotations.frames:
        labelme_annotations.class_names = labelme.collect_class_names(labelme_annotations)
        labelme_annotations.errors = [
            message for path, message in errors_by_path.items() if path.suffix.lower() == ".json"
        ]
        return labelme_annotations
    for path, message in errors_by_path.items():
        if ANNOTATION_HEADER.search(_read_header(path)):
            raise InputError(message)
    if multi_image_paths:
        return _parse_multi_image_document(multi_image_document, multi_image_paths[0])
    return None if yolo_path is None else yolo.read_yolo_directory(directory, files)


def _read_header(path: Path) -> bytes:
    """Return the first bytes of a file, or none if it is unreadable."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(HEADER_BYTES)
    return b""


def _is_yolo_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and yolo.is_yolo_text(
        _read_header(path).decode("utf-8-sig", "replace")
    )


def _load_document(path: Path) -> Any:
    """Return the root element of an XML file, or the value of a JSON file."""
    from defusedxml import ElementTree

    if path.suffix.lower() in (".txt", ".yaml", ".yml"):
        raise InputError(
            f"{path} is a text file, not COCO JSON, LabelMe JSON or CVAT XML. For YOLO labels, give the "
            "directory of the label files."
        )
    content = read_file_bytes(path, MAX_ANNOTATION_BYTES)
    is_xml = path.suffix.lower() == ".xml"
    try:
        return ElementTree.fromstring(content) if is_xml else json.loads(content)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, LookupError, ParseError, RecursionError) as error:
        raise InputError(f"{path} is not valid {'XML' if is_xml else 'JSON'}: {error}.") from error


def _is_multi_image_document(document: Any) -> bool:
    return (
        cvat.is_cvat_document(document) if isinstance(document, Element) else coco.is_coco_document(document)
    )


def _parse_multi_image_document(document: Any, path: Path) -> AnnotationSet:
    return (
        cvat.parse_cvat(document, path) if isinstance(document, Element) else coco.parse_coco(document, path)
    )


def _describe_document(document: Any) -> str:
    if isinstance(document, Element):
        if document.tag == "annotation":
            return "Pascal VOC detection XML, which has no masks"
        return f"XML with the root element <{document.tag}>"
    if isinstance(document, dict):
        if document.keys() >= {"imgHeight", "objects"}:
            return "Cityscapes polygons, which are read from the mask files beside them"
        return f"a JSON object with the keys [{_join_names([repr(key[:40]) for key in document])}]"
    return "a JSON list" if isinstance(document, list) else "a single JSON value"


def _join_names(names: Sequence[str]) -> str:
    suffix = ", ..." if len(names) > MAX_NAMES_SHOWN else ""
    return ", ".join(names[:MAX_NAMES_SHOWN]) + suffix


def _check_annotations(annotations: AnnotationSet) -> None:
    """Raise `InputError` if there are too many classes, or if every shape was skipped."""
    class_count = len(set(annotations.class_names) - {"background"})
    if class_count > MAX_CLASS_COUNT:
        raise InputError(
            f"{annotations.origin} has {class_count} classes, more than the {MAX_CLASS_COUNT} allowed."
        )
    reasons = [
        f"{reason} ({count})"
        for reason, count in annotations.skipped.most_common()
        if reason != MISSING_IMAGE_SIZE
    ]
    if reasons and not any(frame.is_annotated and frame.shapes for frame in annotations.frames):
        messages = [
            f"{annotations.origin} ({annotations.format_name}) has no usable polygon or mask.",
            f"Skipped: {_join_names(reasons)}.",
            *annotations.errors[:1],
            "Export segmentation polygons or masks.",
        ]
        raise InputError(" ".join(messages))
