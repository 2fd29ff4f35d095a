"""Vector annotations as a label source. Each frame is rasterised when it is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..ops import IGNORE_INDEX
from ..utils.errors import InputError, check_choice
from .annotations import AnnotatedFrame, AnnotationSet, rasterize_frame
from .cache import compute_cache_key
from .classes import BACKGROUND_NAME, ClassSet, build_class_set, normalize_class_name
from .frame_names import get_frame_name
from .label_formats import LabelFormatSource
from .label_sources import ClassRenames, LabelSource, Size, warn_of_unknown_classes
from .masks import DecodedMask

# How the class indices of YOLO labels without a data.yaml are counted, by `label_format`.
YOLO_INDEX_FORMATS = {"own": "the ids of the class set", "yolo": "the classes after 'background', from 0"}


@dataclass(eq=False)
class AnnotationDecoder:
    """Draws each frame's shapes. `class_indices` maps the names in the annotations to the class set."""

    frames: Mapping[str, AnnotatedFrame]
    class_indices: dict[str, int]
    background_index: int
    description: str
    has_own_size: bool = False
    signature: str = field(init=False)

    def __post_init__(self) -> None:
        self.signature = compute_cache_key(self.class_indices, self.background_index)

    def decode(self, name: str, size: Size | None, upright: bool) -> DecodedMask:
        frame = self.frames[name]
        height, width = size or (frame.height, frame.width)
        if not (height and width):
            raise InputError(f"{frame.origin} does not state the size of the image '{name}'.")
        label = rasterize_frame(frame, self.class_indices, height, width, self.background_index)
        return DecodedMask(label, "shapes")


@dataclass(kw_only=True)
class AnnotationSource(LabelSource):
    """COCO, LabelMe, CVAT XML or YOLO annotations. Their classes map to a class set by name."""

    annotations: AnnotationSet
    frames: dict[str, AnnotatedFrame]

    @classmethod
    def from_annotations(cls, annotations: AnnotationSet) -> "AnnotationSource":
        frames: dict[str, AnnotatedFrame] = {}
        errors = list(annotations.errors)
        for frame in annotations.frames:
            name = get_frame_name(frame.image_path)
            if frames.setdefault(name, frame) is not frame:
                errors.append(f"{frame.origin} lists the frame '{name}' twice. Keep one entry.")
        source = cls(
            annotations.origin,
            annotations.format_name,
            {name: frame.origin for name, frame in frames.items()},
            is_export=True,
            is_partial=True,
            unannotated={name for name, frame in frames.items() if not frame.is_annotated},
            errors=errors,
            annotations=annotations,
            frames=frames,
        )
        source.warnings += [
            f"{annotations.origin}: skipped {count} element(s): {reason}."
            for reason, count in annotations.skipped.most_common()
        ]
        return source

    def describe(self, name: str) -> str:
        path = self.files[name]
        return str(path) if path.stem == name.rpartition("/")[2] else f"'{name}' in {path}"

    def get_classes(self) -> ClassSet | None:
        if not self.annotations.has_class_names:
            return None
        names = dict.fromkeys([BACKGROUND_NAME, *self.annotations.class_names])
        return build_class_set([(name, None, None) for name in names])

    def _name_yolo_indices(
        self, classes: ClassSet, label_format: LabelFormatSource
    ) -> Mapping[int, str | None]:
        """Return the class name of each index of YOLO labels that come without a data.yaml."""
        if isinstance(label_format, Mapping):
            return {int(index): name for index, name in label_format.items()}
        # If `background` is absent or last, both ways of counting agree.
        if label_format is None and classes.find_index([BACKGROUND_NAME]) < len(classes) - 1:
            choices = ", or ".join(f"'{name}' for {meaning}" for name, meaning in YOLO_INDEX_FORMATS.items())
            raise InputError(
                f"{self.origin} holds YOLO labels with no data.yaml in or above it, so class index 0 may or "
                f"may not be 'background'. Put the data.yaml beside it, or set `label_format`: {choices}."
            )
        check_choice(YOLO_INDEX_FORMATS, str(label_format or "own"), "`label_format` of YOLO labels")
        if label_format == "yolo":
            return dict(
                enumerate(name for name in classes.names if normalize_class_name(name) != BACKGROUND_NAME)
            )
        return classes.get_names_by_id()

    def build_decoder(
        self, classes: ClassSet, label_format: LabelFormatSource, rename: ClassRenames | None
    ) -> AnnotationDecoder:
        names: dict[str, str | None] = {name: name for name in self.annotations.class_names}
        description = "class names"
        if not self.annotations.has_class_names:
            names_by_index = self._name_yolo_indices(classes, label_format)
            if unknown := [index for index in names if int(index) not in names_by_index]:
                raise InputError(f"{self.origin} has class indices of no class: {', '.join(unknown)}.")
            names = {index: names_by_index[int(index)] for index in names}
            description = "class indices"
        elif label_format not in (None, "own"):
            raise InputError(
                f"{self.origin} ({self.format_name}) names its classes, so `label_format`={label_format!r} "
                "does not apply. Leave it out, or give 'own'."
            )
        source_names = [BACKGROUND_NAME, *filter(None, names.values())]
        renamed = {normalize_class_name(old): new for old, new in (rename or {}).items()}
        for old, new in renamed.items():
            check_choice(dict.fromkeys(map(normalize_class_name, source_names)), old, "class in `rename`")
            if new is not None:
                check_choice(dict.fromkeys(classes.names), new, "class in `rename`")
        warn_of_unknown_classes(self.origin, source_names, classes, rename)

        def find_index(name: str | None) -> int:
            target = name and renamed.get(normalize_class_name(name), name)
            return classes.find_index([target]) if target else IGNORE_INDEX

        class_indices = {stored: find_index(name) for stored, name in names.items()}
        return AnnotationDecoder(self.frames, class_indices, find_index(BACKGROUND_NAME), description)
