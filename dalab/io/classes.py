"""Class sets: what a model predicts, and how other datasets' class names map onto it."""

import re
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from ..ops import IGNORE_INDEX
from ..utils.errors import InputError
from .class_colours import Colour, complete_palette

ClassRow = tuple[str, int | None, Colour | None]  # a name, its id in label files and its colour
ValueType = TypeVar("ValueType", bound=Hashable)

MAX_CLASSES = 254
MAX_LABEL_VALUE = 2**16 - 1
MIN_GREY_LEVEL_SPACING = 32  # between ids that remain distinct after compression or anti-aliasing
BACKGROUND_NAME = "background"
VOID_ID = -1  # marks a row as void without reserving a value in label files
VOID_NAMES = {"void", "ignore", "ignored", "unlabeled", "unlabelled"}
LABELME_IGNORE_NAME = "__ignore__"
SYNONYMS = [
    {"person", "pedestrian"},
    {"vegetation", "tree"},
    {"sidewalk", "pavement"},
    {"traffic sign", "sign"},
    {"rider", "bicyclist"},
    {"motorcycle", "motorbike"},
]


def normalize_class_name(name: str) -> str:
    """Return the form in which class names are compared: `Traffic_Light` gives `traffic light`."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _check_unique(attribute: str, named_values: Iterable[tuple[Hashable, str]]) -> None:
    """Raise an `InputError` if two (value, class name) pairs have the same value."""
    names_by_value: dict[Hashable, str] = {}
    for value, name in named_values:
        if value in names_by_value:
            raise InputError(
                f"Two classes have the {attribute} {value!r}: '{names_by_value[value]}' and '{name}'. "
                "To merge classes, list one name with several ids or colours."
            )
        names_by_value[value] = name


def _convert_colours(colours: Iterable[Sequence[int]]) -> list[Colour]:
    """Convert colours to tuples, since JSON stores them as lists."""
    return [(int(red), int(green), int(blue)) for red, green, blue in colours]


@dataclass
class ClassSet:
    """Ordered classes. Models and tensors use class indices; label files hold `ids`.

    Attributes:
        names: The name of each class, in index order.
        ids: The value of each class in label files, from 0 to 254. Defaults to the indices.
        palette: The RGB colour of each class. Defaults to Cityscapes' colours for its class names and to
            distinct generated colours for the others.
        own_colours: Whether colour masks use `palette`. Otherwise it is for display only.
        void_ids: Values in label files that are ignored, besides 255.
        void_colours: Colours in label files that are ignored.
        includes: By class name, the finer classes of other datasets that the class absorbs.
        protocols: By metric name, the classes that its mean excludes.
        extra_ids: By class name, further ids that are read as that class but never written.
        extra_colours: By class name, further colours that are read as that class but never written.
    """

    names: list[str]
    ids: list[int] = field(default_factory=list)
    palette: list[Colour] = field(default_factory=list)
    own_colours: bool = False
    void_ids: list[int] = field(default_factory=list)
    void_colours: list[Colour] = field(default_factory=list)
    includes: dict[str, list[str]] = field(default_factory=dict)
    protocols: dict[str, list[str]] = field(default_factory=dict)
    extra_ids: dict[str, list[int]] = field(default_factory=dict)
    extra_colours: dict[str, list[Colour]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 2 <= len(self.names) <= MAX_CLASSES:
            raise InputError(f"A class set has 2 to {MAX_CLASSES} classes, not {len(self.names)}.")
        normalized_names = [normalize_class_name(name) for name in self.names]
        _check_unique("name", zip(normalized_names, self.names, strict=True))
        self.ids = self.ids or list(range(len(self)))
        if not self.palette:
            self.palette = complete_palette([_CITYSCAPES_COLOURS.get(name) for name in normalized_names])
        self.palette = _convert_colours(self.palette)
        self.void_colours = _convert_colours(self.void_colours)
        self.extra_colours = {
            name: _convert_colours(extra) for name, extra in dict(self.extra_colours).items()
        }
        self.extra_ids = dict(self.extra_ids)
        self._check_values()

    def _check_values(self) -> None:
        for attribute, count in (("ids", len(self.ids)), ("palette", len(self.palette))):
            if count != len(self):
                raise InputError(f"`{attribute}` has {count} entries, but there are {len(self)} classes.")
        for name in (*self.extra_ids, *self.extra_colours):
            if name not in self.names:
                raise InputError(f"`extra_ids` or `extra_colours` has the key '{name}', which is no class.")
        for name, class_id in zip(self.names, self.ids, strict=True):
            if not 0 <= class_id < IGNORE_INDEX:
                raise InputError(
                    f"Class '{name}' has the id {class_id}, but ids must be from 0 to {IGNORE_INDEX - 1}: "
                    f"dalab writes 8-bit labels, in which {IGNORE_INDEX} means ignore. Renumber the classes, "
                    "and map larger values with a dict as `label_format`."
                )
        named_ids = self._pair_with_names(self.ids, self.extra_ids)
        named_ids += [(void_id, "void") for void_id in self.void_ids]
        _check_unique("id", named_ids)
        for class_id, name in named_ids:
            if not 0 <= class_id <= MAX_LABEL_VALUE:
                raise InputError(f"'{name}' has the id {class_id}, which is outside 0 to {MAX_LABEL_VALUE}.")
        if self.own_colours:
            _check_unique("colour", self._pair_with_names(self.palette, self.extra_colours))

    def _pair_with_names(
        self, values: Sequence[ValueType], extra_values: Mapping[str, Sequence[ValueType]]
    ) -> list[tuple[ValueType, str]]:
        pairs = list(zip(values, self.names, strict=True))
        return pairs + [(value, name) for name, extra in extra_values.items() for value in extra]

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _indices_by_name(self) -> dict[str, int]:
        """The class index of each normalised name. Own names precede synonyms, and those `includes`."""
        own_indices = {normalize_class_name(name): index for index, name in enumerate(self.names)}
        indices = dict(own_indices)
        for group in SYNONYMS:
            for own_name in group.intersection(own_indices):
                for synonym in group:
                    indices.setdefault(synonym, own_indices[own_name])
        for name, included_names in self.includes.items():
            if normalize_class_name(name) in own_indices:
                for included_name in included_names:
                    indices.setdefault(included_name, own_indices[normalize_class_name(name)])
        return indices

    def find_index(self, candidates: Iterable[str]) -> int:
        """Return the class index of the first name in `candidates` that maps to a class, else 255."""
        for name in map(normalize_class_name, candidates):
            if name in self._indices_by_name:
                return self._indices_by_name[name]
        return IGNORE_INDEX

    def get_names_by_id(self) -> dict[int, str | None]:
        """Return the class name of every id that a label file may hold, or None for a void id."""
        return {**dict.fromkeys(self.void_ids), **dict(self._pair_with_names(self.ids, self.extra_ids))}

    def get_names_by_colour(self) -> dict[Colour, str | None]:
        """Return the class name of every declared colour, or None for a void one. Omits display colours."""
        declared = self._pair_with_names(self.palette, self.extra_colours) if self.own_colours else []
        return {**dict.fromkeys(self.void_colours), **dict(declared)}

    def to_json(self) -> dict[str, Any]:
        """Return the constructor's arguments. Empty extras are omitted, since version 0.1.0 rejects them."""
        content = asdict(self)
        for key in ("extra_ids", "extra_colours"):
            if not content[key]:
                del content[key]
        return content


_CITYSCAPES_COLOURS = {
    "road": (128, 64, 128),
    "sidewalk": (244, 35, 232),
    "building": (70, 70, 70),
    "wall": (102, 102, 156),
    "fence": (190, 153, 153),
    "pole": (153, 153, 153),
    "traffic light": (250, 170, 30),
    "traffic sign": (220, 220, 0),
    "vegetation": (107, 142, 35),
    "terrain": (152, 251, 152),
    "sky": (70, 130, 180),
    "person": (220, 20, 60),
    "rider": (255, 0, 0),
    "car": (0, 0, 142),
    "truck": (0, 0, 70),
    "bus": (0, 60, 100),
    "train": (0, 80, 100),
    "motorcycle": (0, 0, 230),
    "bicycle": (119, 11, 32),
}
_NOT_IN_SYNTHIA = ["terrain", "truck", "train"]
CITYSCAPES = ClassSet(
    list(_CITYSCAPES_COLOURS),
    palette=list(_CITYSCAPES_COLOURS.values()),
    own_colours=True,
    void_colours=[(0, 0, 0)],
    protocols={
        "mIoU19": [],
        "mIoU16": _NOT_IN_SYNTHIA,
        "mIoU13": [*_NOT_IN_SYNTHIA, "wall", "fence", "pole"],
    },
)

_CAMVID_COLOURS = {
    "sky": (128, 128, 128),
    "building": (128, 0, 0),
    "pole": (192, 192, 128),
    "road": (128, 64, 128),
    "sidewalk": (0, 0, 192),
    "tree": (128, 128, 0),
    "sign": (192, 128, 128),
    "fence": (64, 64, 128),
    "car": (64, 0, 128),
    "pedestrian": (64, 64, 0),
    "bicyclist": (0, 128, 192),
}
CAMVID = ClassSet(
    list(_CAMVID_COLOURS),
    palette=list(_CAMVID_COLOURS.values()),
    own_colours=True,
    void_ids=[11],
    void_colours=[(0, 0, 0)],
    includes={
        "building": ["wall"],
        "sign": ["traffic light"],
        "car": ["truck", "bus", "truck bus", "train"],
        "pedestrian": ["animal"],
        "bicyclist": ["bicycle", "motorcycle"],
    },
)

KITTI_ROAD = ClassSet(
    ["background", "road"],
    palette=[(255, 0, 0), (255, 0, 255)],
    own_colours=True,
    void_colours=[(0, 0, 0), (0, 0, 255)],
)

_PASCAL_VOC_COLOURS = {
    "background": (0, 0, 0),
    "aeroplane": (128, 0, 0),
    "bicycle": (0, 128, 0),
    "bird": (128, 128, 0),
    "boat": (0, 0, 128),
    "bottle": (128, 0, 128),
    "bus": (0, 128, 128),
    "car": (128, 128, 128),
    "cat": (64, 0, 0),
    "chair": (192, 0, 0),
    "cow": (64, 128, 0),
    "diningtable": (192, 128, 0),
    "dog": (64, 0, 128),
    "horse": (192, 0, 128),
    "motorbike": (64, 128, 128),
    "person": (192, 128, 128),
    "pottedplant": (0, 64, 0),
    "sheep": (128, 64, 0),
    "sofa": (0, 192, 0),
    "train": (128, 192, 0),
    "tvmonitor": (0, 64, 128),
}
PASCAL_VOC = ClassSet(
    list(_PASCAL_VOC_COLOURS),
    palette=list(_PASCAL_VOC_COLOURS.values()),
    own_colours=True,
    void_ids=[IGNORE_INDEX],
    void_colours=[(224, 224, 192)],
)

BUILT_IN_CLASS_SETS = {
    "cityscapes": CITYSCAPES,
    "camvid": CAMVID,
    "kitti_road": KITTI_ROAD,
    "voc": PASCAL_VOC,
}
ClassSetSource = ClassSet | str | Path | Sequence[str] | Mapping[str, Any]


def match_class_order(classes: ClassSet, other_classes: ClassSet) -> list[int] | None:
    """Return the index in `other_classes` of each of `classes`, or None if they differ by more than order."""
    indices = [other_classes.find_index([name]) for name in classes.names]
    return indices if sorted(indices) == list(range(len(other_classes))) else None


def _remove_duplicates(values: Iterable[ValueType | None]) -> list[ValueType]:
    """Return the distinct values other than None, in order."""
    return [value for value in dict.fromkeys(values) if value is not None]


def _build_rows_for_class_255(rows: Sequence[ClassRow]) -> list[ClassRow] | None:
    """Decide whether the id 255 is ignore, or white in binary and grey-scale masks.

    Returns:
        None if it is ignore. Otherwise the rows to add, so that its class has an id that dalab can write.
    """
    white_rows = [row for row in rows if row[1] == IGNORE_INDEX]
    if len(white_rows) != 1 or normalize_class_name(white_rows[0][0]) in VOID_NAMES:
        return None  # several rows with the id 255 are a table of training ids
    name, _, colour = white_rows[0]
    names_by_id = {
        class_id: normalize_class_name(other_name)
        for other_name, class_id, _ in rows
        if class_id is not None and class_id not in (VOID_ID, IGNORE_INDEX)
    }
    if normalize_class_name(name) in names_by_id.values():
        return []
    levels = [*sorted(names_by_id), IGNORE_INDEX]
    if names_by_id and all(upper - lower >= MIN_GREY_LEVEL_SPACING for lower, upper in pairwise(levels)):
        return [(name, max(names_by_id) + 1, colour)]
    message = f"Class '{name}' has the id {IGNORE_INDEX}, which means ignore."
    if len(names_by_id) < 2 or max(names_by_id) > 2 * len(names_by_id):
        raise InputError(
            f"{message} Name it 'void' to ignore it. To train on it, add a row with the same name and an "
            "unused id."
        )
    warnings.warn(f"{message} Its pixels are not trained on or scored.", stacklevel=3)
    return None


def build_class_set(rows: Sequence[ClassRow]) -> ClassSet:
    """Build a class set from the rows of a class file.

    Args:
        rows: (name, id, colour) tuples. The id defaults to the row index, which starts at -1 if the first
            name is LabelMe's `__ignore__`. A row is void if its name is in `VOID_NAMES` or its id is -1 or
            255, unless the ids are grey levels such as 0 and 255. Rows that repeat a name with an id or a
            colour are one class.

    Returns:
        The classes, ordered by their smallest id. If all rows have ids and two classes share a colour,
        the colours are for display only.
    """
    first_id = VOID_ID if rows and rows[0][0] == LABELME_IGNORE_NAME else 0
    _check_unique(
        "name",
        [
            (normalize_class_name(name), name)
            for name, class_id, colour in rows
            if class_id is None and colour is None and normalize_class_name(name) not in VOID_NAMES
        ],
    )
    numbered_rows = [
        (name, row_index if class_id is None else class_id, colour)
        for row_index, (name, class_id, colour) in enumerate(rows, first_id)
    ]
    declared_ids = {class_id for _, class_id, _ in rows}
    void_ids = declared_ids & {VOID_ID, IGNORE_INDEX}  # the 256th row of a long list is not void
    added_rows = _build_rows_for_class_255(rows)
    if added_rows is not None:
        void_ids.remove(IGNORE_INDEX)
        numbered_rows += [(name, class_id or 0, colour) for name, class_id, colour in added_rows]

    # The key None collects the void rows.
    names: dict[str, str] = {}
    ids: dict[str | None, list[int]] = defaultdict(list)
    colours: dict[str | None, list[Colour | None]] = defaultdict(list)
    for name, class_id, colour in sorted(numbered_rows, key=lambda row: row[1]):
        key = None
        if normalize_class_name(name) not in VOID_NAMES and class_id not in void_ids:
            key = names.setdefault(normalize_class_name(name), name)
        ids[key].append(class_id)
        colours[key].append(colour)
    ids_by_name = {name: _remove_duplicates(ids[name]) for name in names.values()}
    colours_by_name = {name: _remove_duplicates(colours[name]) for name in names.values()}

    all_colours = [colour for values in colours_by_name.values() for colour in values]
    for name, values in colours_by_name.items():
        if all_colours and not values:
            raise InputError(f"Class '{name}' has no colour, but other classes have one.")
    is_display_only = None not in declared_ids and len(set(all_colours)) < len(all_colours)
    return ClassSet(
        names=list(names.values()),
        ids=[values[0] for values in ids_by_name.values()],
        palette=[values[0] for values in colours_by_name.values() if values],
        own_colours=bool(all_colours) and not is_display_only,
        void_ids=[void_id for void_id in _remove_duplicates(ids[None]) if void_id != VOID_ID],
        void_colours=_remove_duplicates(colours[None]),
        extra_ids={name: values[1:] for name, values in ids_by_name.items() if values[1:]},
        extra_colours={name: values[1:] for name, values in colours_by_name.items() if values[1:]},
    )
