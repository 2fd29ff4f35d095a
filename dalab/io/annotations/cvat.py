"""CVAT XML 1.1, "for images" and "for video", of a job, a task or a project."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

from ...utils.errors import InputError
from .geometry import (
    Geometry,
    PatchRunLengths,
    ShapeError,
    build_polygon,
    compute_box_vertices,
    compute_ellipse_vertices,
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

FORMAT_NAME = "CVAT XML"
IMAGE_MODE = "annotation"
VIDEO_MODE = "interpolation"
MAX_VIDEO_FRAMES = 2**20
TYPES_WITHOUT_AREA = ("polyline", "points", "skeleton", "tag", "cuboid")
VIDEO_FRAME_NAME = re.compile(r"frame_(\d{1,9})(\.png)?", re.IGNORECASE)

LabelledElement = tuple[
    str | None, Element
]  # a shape and its `label`, which a track states for all its shapes


@dataclass(frozen=True)
class _Task:
    """The metadata of a task or a job.

    Attributes:
        frame_indices: The indices of the task's frames in its video.
        frame_offset: What a project export adds to these to number the frames of a subset consecutively.
        path_prefix: The directory that distinguishes the frames of a project's tasks, or "".
    """

    mode: str | None = None
    video_name: str | None = None
    width: str | None = None
    height: str | None = None
    frame_indices: range = range(0)
    frame_offset: int = 0
    path_prefix: str = ""


def is_cvat_document(root: Element) -> bool:
    """Return whether parsed XML is a CVAT export."""
    return root.tag == "annotations" and any(child.tag in ("meta", "image", "track") for child in root)


def parse_cvat(root: Element, path: Path) -> AnnotationSet:
    """Return the annotations of a document from `path` for which `is_cvat_document` is true."""
    annotations = AnnotationSet(FORMAT_NAME, path)
    _parse_labels(root, annotations)
    tasks = _parse_tasks(root)
    _parse_images(root, tasks, annotations)
    if root.find("track") is not None:
        _parse_tracks(root, tasks, annotations)
    used_names = [
        shape.class_name for frame in annotations.frames for shape in frame.shapes if shape.class_name
    ]
    annotations.class_names = list(dict.fromkeys([*annotations.class_names, *used_names]))
    if len(tasks) == 1:
        annotations.video_name = next(iter(tasks.values())).video_name
    remove_duplicate_frames(annotations)
    return annotations


def _parse_labels(root: Element, annotations: AnnotationSet) -> None:
    """Add the names and colours of the labels that can have an area."""
    for label in root.iterfind("meta/*/labels/label"):
        if label.findtext("parent") or label.findtext("type") in TYPES_WITHOUT_AREA:
            continue
        with skip_invalid_element(annotations.skipped, "label"):
            name = parse_class_name(label.findtext("name"))
            annotations.class_names.append(name)
            with suppress(ValueError):
                red, green, blue = bytes.fromhex(label.findtext("color", "").strip().removeprefix("#"))
                annotations.class_colours[name] = (red, green, blue)


def _parse_tasks(root: Element) -> dict[str, _Task]:
    """Return the tasks by id. There is at least one."""
    project_tasks = root.findall("meta/project/tasks/task")
    elements = project_tasks or root.findall("meta/job") or root.findall("meta/task")
    tasks: dict[str, _Task] = {}
    offsets_by_subset: Counter[str] = Counter()
    for element in elements:
        task_id = element.findtext("id", "")
        subset = element.findtext("subset", "")
        video_name = None
        with suppress(ShapeError):
            video_name = parse_image_path(element.findtext("source") or root.findtext("meta/source", ""))
        path_prefix = ""
        if len(elements) > 1:
            path_prefix = f"{PurePosixPath(video_name).stem}/" if video_name else f"task_{len(tasks)}/"
        frame_indices = _parse_frame_indices(element)
        tasks[task_id] = _Task(
            mode=element.findtext("mode"),
            video_name=video_name,
            width=element.findtext("original_size/width") or root.findtext("meta/original_size/width"),
            height=element.findtext("original_size/height") or root.findtext("meta/original_size/height"),
            frame_indices=frame_indices,
            frame_offset=offsets_by_subset[subset],
            path_prefix=path_prefix,
        )
        offsets_by_subset[subset] += frame_indices.stop
    return tasks or {"": _Task()}


def _parse_frame_indices(task: Element) -> range:
    """Return the indices of a task's frames. The range stops one step after the last frame."""
    try:
        start = int(task.findtext("start_frame", "0"))
        step = max(int(task.findtext("frame_filter", "").partition("step=")[2] or 1), 1)
        frame_count = (int(task.findtext("stop_frame", "")) - start) // step + 1
    except ValueError:
        return range(0)
    return range(start, start + step * max(frame_count, 0), step)


def _get_task_id(element: Element, tasks: dict[str, _Task]) -> str:
    if len(tasks) == 1:
        return next(iter(tasks))
    task_id = element.get("task_id", "")
    if task_id not in tasks:
        raise ShapeError(f"{element.tag} of an unknown task")
    return task_id


def _build_video_frame(task: _Task, frame_index: int, path: Path) -> AnnotatedFrame:
    width, height = parse_image_size(task.width, task.height, Counter())
    image_path = f"{task.path_prefix}frame_{frame_index:06d}"
    return AnnotatedFrame(image_path, frame_index, width, height, path, video_name=task.video_name)


def _parse_images(root: Element, tasks: dict[str, _Task], annotations: AnnotationSet) -> None:
    images = root.findall("image")
    name_counts = Counter(image.get("name") for image in images)
    for image in images:
        with skip_invalid_element(annotations.skipped, "image"):
            image_path = parse_image_path(image.get("name", ""))
            match = VIDEO_FRAME_NAME.fullmatch(image_path)
            task = tasks[_get_task_id(image, tasks)] if match else _Task()
            if match and task.mode == VIDEO_MODE:
                frame = _build_video_frame(
                    task, _remove_frame_offset(int(match[1]), task), annotations.origin
                )
            else:
                if name_counts[image.get("name")] > 1:
                    # A project export stores the images of each subset in a directory of that name.
                    image_path = parse_image_path(f"{image.get('subset', '')}/{image_path}")
                frame = AnnotatedFrame(image_path, None, None, None, annotations.origin)
            frame.width, frame.height = parse_image_size(
                image.get("width"), image.get("height"), annotations.skipped
            )
            _add_shapes(frame, [(element.get("label"), element) for element in image], annotations.skipped)
            annotations.frames.append(frame)


def _remove_frame_offset(frame_number: int, task: _Task) -> int:
    """Return the index in the task's video of the frame that the export numbers `frame_number`."""
    frame_index = frame_number - task.frame_offset
    if frame_index < 0:
        raise ShapeError("shape on a frame outside its task")
    return frame_index


def _parse_tracks(root: Element, tasks: dict[str, _Task], annotations: AnnotationSet) -> None:
    """Add a frame for each video frame. CVAT writes out the shapes that it interpolates between keyframes."""
    if any(task.mode == IMAGE_MODE for task in tasks.values()):
        raise InputError(
            f"{annotations.origin} is a 'CVAT for video' export of a task of images, which records no file "
            "names. Export it as 'CVAT for images 1.1'."
        )
    frame_count = sum(
        (task.frame_indices.stop - task.frame_indices.start) // task.frame_indices.step
        for task in tasks.values()
    )
    if frame_count > MAX_VIDEO_FRAMES:
        raise InputError(f"{annotations.origin} has more than the {MAX_VIDEO_FRAMES:,} video frames allowed.")
    elements_by_frame: dict[tuple[str, int], list[LabelledElement]] = defaultdict(list)
    for task_id, task in tasks.items():
        for frame_index in task.frame_indices:
            elements_by_frame[task_id, frame_index] = []
    for track in root.iterfind("track"):
        for element in track:
            if element.tag in ("attribute", "track") or element.get("outside") == "1":
                continue
            with skip_invalid_element(annotations.skipped, "shape"):
                task_id = _get_task_id(track, tasks)
                frame_index = _remove_frame_offset(int(element.attrib["frame"]), tasks[task_id])
                elements_by_frame[task_id, frame_index].append((track.get("label"), element))
    for (task_id, frame_index), elements in elements_by_frame.items():
        frame = _build_video_frame(tasks[task_id], frame_index, annotations.origin)
        _add_shapes(frame, elements, annotations.skipped)
        annotations.frames.append(frame)


def _add_shapes(frame: AnnotatedFrame, elements: list[LabelledElement], skipped: Counter[str]) -> None:
    """Add shapes in the order of CVAT's mask export: by `z_order`, then as in the file."""
    for label, element in sorted(elements, key=lambda item: _parse_z_order(item[1])):
        with skip_invalid_element(skipped, "shape"):
            geometry = _parse_geometry(element, get_longer_side(frame))
            if element.tag == "box":
                frame.ignored_regions.append(geometry)
                raise ShapeError(BOX_WITHOUT_POLYGON)
            frame.add_shape(parse_class_name(label), geometry)


def _parse_z_order(element: Element) -> int:
    with suppress(*FIELD_ERRORS):
        return int(float(element.attrib["z_order"]))
    return 0


def _parse_geometry(element: Element, image_side: int | None) -> Geometry:
    attributes = element.attrib
    if element.tag in TYPES_WITHOUT_AREA:
        raise ShapeError(f"{element.tag} without an area")
    if element.tag == "polygon":
        pairs = [pair.split(",") for pair in attributes["points"].strip("; ").split(";")]
        return build_polygon(parse_points(pairs, image_side))
    if element.tag == "mask":
        return _parse_mask(attributes, image_side)
    degrees = float(attributes.get("rotation", 0))
    if element.tag == "ellipse":
        centre, radii = parse_points([attributes[key] for key in ("cx", "cy", "rx", "ry")], image_side)
        return build_polygon(compute_ellipse_vertices(centre, radii, degrees))
    if element.tag == "box":
        corners = parse_points([attributes[key] for key in ("xtl", "ytl", "xbr", "ybr")], image_side)
        return build_polygon(compute_box_vertices(corners, degrees))
    raise ShapeError("shape of an unknown type")


def _parse_mask(attributes: dict[str, str], image_side: int | None) -> PatchRunLengths:
    left, top = parse_points([attributes["left"], attributes["top"]], image_side)[0]
    width = int(float(attributes["width"]))
    height = int(float(attributes["height"]))
    run_lengths = [int(value) for value in attributes["rle"].split(",")]
    if sum(run_lengths) == (width + 1) * (height + 1):
        # CVAT 2.3 wrote the difference between the inclusive bounds as the size.
        width += 1
        height += 1
    return PatchRunLengths(parse_run_lengths(run_lengths, height, width), int(top), int(left), width)
