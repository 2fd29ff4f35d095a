"""The format-independent result of parsing annotation files."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ..class_colours import Colour
from .geometry import Geometry


@dataclass(frozen=True)
class Shape:
    """One annotated region. With a `class_name` of None, its pixels are ignored."""

    class_name: str | None
    geometry: Geometry


@dataclass
class AnnotatedFrame:
    """The annotations of one image or video frame.

    Attributes:
        image_path: The relative POSIX path that the tool recorded. For formats with one file per image,
            the path of that file relative to its directory, without the suffix. CVAT names a video frame
            `frame_000007`.
        frame_index: The zero-based index in the video, for CVAT video tasks.
        width: The stated image width, or None.
        height: The stated image height, or None.
        origin: The annotation file.
        shapes: The usable shapes, from bottom to top unless `is_ordered_by_area`.
        is_annotated: False if the frame should be left out, because it may not be labelled yet.
        ignored_regions: Boxes of objects without a usable outline. Their pixels are ignored unless a shape
            covers them.
        is_ordered_by_area: Whether smaller shapes are drawn on top of larger ones.
        video_name: The file name of the frame's video, if it is recorded.
    """

    image_path: str
    frame_index: int | None
    width: int | None
    height: int | None
    origin: Path
    shapes: list[Shape] = field(default_factory=list)
    is_annotated: bool = False
    ignored_regions: list[Geometry] = field(default_factory=list)
    is_ordered_by_area: bool = False
    video_name: str | None = None

    def add_shape(self, class_name: str | None, geometry: Geometry) -> None:
        """Append a shape. One with a class marks the frame as annotated."""
        self.shapes.append(Shape(class_name, geometry))
        if class_name is not None:
            self.is_annotated = True


@dataclass
class AnnotationSet:
    """The annotations in one file or directory.

    Attributes:
        format_name: "COCO JSON", "LabelMe JSON", "CVAT XML" or "YOLO polygons".
        origin: The file or directory that was read.
        class_names: Unique names in the file's order (sorted for LabelMe). `background` is not added.
        has_class_names: False for YOLO labels without a data.yaml, whose names are their class indices.
        class_colours: The RGB colours of the classes that have one.
        frames: All listed frames, annotated or not.
        skipped: The number of skipped elements for each reason.
        errors: Messages about images whose annotations are unreadable or ambiguous.
        video_name: The file name of the video, if all frames come from one and it is recorded.
    """

    format_name: str
    origin: Path
    class_names: list[str] = field(default_factory=list)
    has_class_names: bool = True
    class_colours: dict[str, Colour] = field(default_factory=dict)
    frames: list[AnnotatedFrame] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)
    video_name: str | None = None
