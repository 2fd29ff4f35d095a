"""Detecting the label format of a file or directory."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..utils.errors import InputError
from .annotation_source import AnnotationSource
from .annotations import AnnotationSet, read_annotations
from .annotations.yolo import DATASET_FILE_NAMES
from .archives import unpack_archive
from .class_files import read_class_rows
from .classes import PASCAL_VOC, ClassSet, build_class_set
from .file_listing import (
    SkippedItems,
    describe_contents,
    filter_by_suffix,
    get_suffix,
    list_files,
    name_files,
    split_suffix,
)
from .frame_names import get_frame_name, is_auxiliary_name
from .images import LABEL_SUFFIXES, LOSSY_LABEL_SUFFIXES
from .label_sources import LabelSource
from .mask_detection import FileGroup, group_files
from .mask_source import OUTPUT_FORMAT_NAME, DeclaredClasses, MaskSource
from .output_directory import list_output_entries, read_output_classes

MASK_SUFFIXES = LABEL_SUFFIXES | LOSSY_LABEL_SUFFIXES
ANNOTATION_SUFFIXES = {".json", ".txt", ".xml", ".yaml", ".yml"}
VOC_MASK_DIRECTORY = "SegmentationClass"
LABELME_PNG_DIRECTORY = "SegmentationClassPNG"  # older LabelMe versions put .npy files in the other
CVAT_LABEL_MAP = "labelmap.txt"
SUPPORTED_FORMATS = (
    "mask images (PNG, TIFF, BMP, JPEG), Pascal VOC, a CVAT export, COCO JSON, LabelMe JSON or YOLO polygons"
)


def read_class_file(path: Path) -> ClassSet:
    """Return the class set of a class file. Errors name the file."""
    rows = read_class_rows(path)
    try:
        return build_class_set(rows)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _find_declared_classes(mask: Path) -> tuple[str, DeclaredClasses | None]:
    """Return the format's name, and the classes that a tool's export or a dalab output keeps near `mask`."""
    parents = list(mask.absolute().parents)
    if output_classes := read_output_classes(parents[0]):
        labels_directory = next((parent for parent in parents if parent.name == "labels"), mask)
        return OUTPUT_FORMAT_NAME, DeclaredClasses(
            output_classes, labels_directory.parent, is_authoritative=True
        )
    candidates = [("Roboflow masks", parents[0] / "_classes.csv")]
    format_name = "mask files"
    for parent in parents:
        if parent.name in (VOC_MASK_DIRECTORY, LABELME_PNG_DIRECTORY):
            format_name = "Pascal VOC masks"
            candidates.append(("CVAT segmentation masks", parent.parent / CVAT_LABEL_MAP))
            candidates.append((format_name, parent.parent / "class_names.txt"))  # from LabelMe's converter
        elif parent.name == "gtFine":
            candidates.append(("CVAT Cityscapes masks", parent.parent / "label_colors.txt"))
    for name, path in candidates:
        if path.is_file():
            return name, DeclaredClasses(read_class_file(path), path, path.name == CVAT_LABEL_MAP)
    return format_name, None


def _build_mask_source(origin: Path, files: dict[str, Path], skipped: SkippedItems) -> MaskSource:
    first_mask = next(iter(files.values()))
    format_name, declared = _find_declared_classes(first_mask)
    # The splits of a Roboflow export each have a class file.
    for directory in dict.fromkeys(path.parent for path in files.values()):
        other_path = directory / "_classes.csv"
        if declared and other_path.is_file() and read_class_file(other_path) != declared.classes:
            raise InputError(f"{declared.origin} and {other_path} differ. Give one directory at a time.")
    is_voc = format_name == "Pascal VOC masks"
    return MaskSource(
        origin,
        format_name,
        files,
        is_export=format_name.startswith("CVAT"),
        is_partial=is_voc and _has_voc_splits(first_mask),  # VOC has masks for a sixth of its images
        skipped=skipped,
        declared=declared,
    )


def _has_voc_splits(mask: Path) -> bool:
    return (mask.parent.parent / "ImageSets" / "Segmentation").is_dir()


def _find_mask_root(directory: Path) -> Path:
    """Return the one subdirectory that holds the class masks of an export or output, or else `directory`."""
    if "labels" in list_output_entries(directory):
        return directory / "labels"
    for depth in range(3):
        roots = [path for path in directory.glob("*/" * depth + VOC_MASK_DIRECTORY) if path.is_dir()]
        if len(roots) > 1:
            raise InputError(f"{directory} holds several exports: {roots[0]} and {roots[1]}. Give one.")
        if roots:
            png_root = roots[0].with_name(LABELME_PNG_DIRECTORY)
            return png_root if png_root.is_dir() else roots[0]
    is_cityscapes_export = (directory / "label_colors.txt").is_file() and (directory / "gtFine").is_dir()
    return directory / "gtFine" if is_cityscapes_export else directory


def _list_group_files(groups: Iterable[FileGroup]) -> dict[str, Path]:
    """Return the files of `groups`. A JPEG beside a lossless file of the same name is not a mask."""
    files = {name: path for group in groups for name, path in group.files.items()}
    lossless_stems = {split_suffix(name)[0] for name in filter_by_suffix(files, LABEL_SUFFIXES)}
    return {
        name: path
        for name, path in sorted(files.items())
        if get_suffix(name) in LABEL_SUFFIXES or split_suffix(name)[0] not in lossless_stems
    }


def _read_polygons(root: Path, files: dict[str, Path], mask_count: int) -> AnnotationSet | None:
    """Return the vector annotations among `files`, unless `mask_count` masks label as many frames."""
    paths = list(filter_by_suffix(files, ANNOTATION_SUFFIXES).values())
    if not mask_count:
        return read_annotations(root, paths)
    with suppress(InputError):  # such as boxes for detection, beside the masks
        annotations = read_annotations(root, paths) if len(paths) > mask_count else None
        if annotations and len(annotations.frames) > mask_count:
            return annotations
    return None


def _open_directory(origin: Path, directory: Path, images: Path | None) -> LabelSource:
    root = _find_mask_root(directory)
    shares_directory = (
        images is not None and images.is_dir() and images.resolve().is_relative_to(root.resolve())
    )
    skipped = SkippedItems()
    files = list_files(root, skipped, keep_aliases=not shares_directory)
    image_files = filter_by_suffix(files, MASK_SUFFIXES)
    primary_files = {
        name: path for name, path in image_files.items() if not is_auxiliary_name(split_suffix(name)[0])
    }
    image_files = primary_files or image_files
    groups = group_files(root, image_files)

    # Beside images or polygons only evident masks count. Elsewhere the mask reader judges doubtful files.
    masks = _list_group_files(group for group in groups if group.are_masks)
    annotations = _read_polygons(root, files, len(masks))
    if annotations:
        return AnnotationSource.from_annotations(replace(annotations, origin=origin))
    if shares_directory:
        skipped = SkippedItems()  # the scan for images reports the same files
    else:
        mask_groups = [group for group in groups if group.could_be_masks]
        masks = _list_group_files(mask_groups or [group for group in groups if not group.are_photographs])
        photographs = [path for name, path in image_files.items() if name not in masks]
        skipped.add("photograph(s) among the labels", photographs, is_expected=True)
    if not masks:
        note = " Its images look like photographs, not masks." if image_files else ""
        raise InputError(
            f"{origin} holds no labels in a known format. It holds {describe_contents(files)}.{note} "
            f"Labels are {SUPPORTED_FORMATS}."
        )
    named_masks = name_files(masks) or {split_suffix(name)[0]: path for name, path in masks.items()}
    return _build_mask_source(origin, named_masks, skipped)


def open_label_source(path: Path, images: Path | None = None) -> LabelSource:
    """Detect the format of the labels at `path`, and list them.

    Args:
        path: A directory, a zip archive, an annotation file or a single mask.
        images: The directory of the images. If it is `path` or lies below it, the two are told apart by
            name and content.

    Raises:
        InputError: `path` holds no labels in a known format.
    """
    suffix = path.suffix.lower()
    if path.is_dir():
        return _open_directory(path, path, images)
    if not path.exists():
        raise InputError(f"There is no file or directory {path}.")
    if suffix == ".zip":
        return _open_directory(
            path, unpack_archive(path, LABEL_SUFFIXES | ANNOTATION_SUFFIXES | {".csv"}), None
        )
    if path.name.lower() in DATASET_FILE_NAMES:
        return _open_directory(path.parent, path.parent, images)
    if suffix in MASK_SUFFIXES:
        return _build_mask_source(path, {get_frame_name(path.name): path}, SkippedItems())
    annotations = read_annotations(path) if suffix in ANNOTATION_SUFFIXES else None
    if annotations is None:
        raise InputError(f"{path} is no label file of a known format. Labels are {SUPPORTED_FORMATS}.")
    return AnnotationSource.from_annotations(annotations)


def read_source_classes(path: Path) -> ClassSet:
    """Return the classes that the labels at `path` declare."""
    source = open_label_source(path)
    classes = source.get_classes()
    if classes is None and source.is_partial and isinstance(source, MaskSource):
        return PASCAL_VOC
    if classes is None:
        raise InputError(f"{path} holds {source.format_name} that name no classes. Give a class file.")
    return classes
