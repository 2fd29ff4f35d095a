"""Label formats: the class that each id or colour in a dataset's mask files stands for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from mmseg.datasets import MapillaryDataset_v1, MapillaryDataset_v2

from ..ops import IGNORE_INDEX
from ..utils.errors import check_choice
from .class_colours import Colour
from .classes import CAMVID, CITYSCAPES, KITTI_ROAD, PASCAL_VOC, ClassSet

# A value's class name, then broader names to try if a class set lacks it. Empty means void.
ClassNameCandidates = tuple[str, ...]

BLACK = (0, 0, 0)
WHITE = (255, 255, 255)


@dataclass(frozen=True)
class LabelFormat:
    """The meaning of the values in a mask file.

    Attributes:
        ids: The class names of each id.
        colours: The class names of each declared colour.
        display_colours: Colours that dalab draws classes in. They identify a class only in a file
            that the ids and declared colours do not explain.
        palette: The colour of each id in the dataset's official palette files. Colours may repeat.
        palette_mode: Whether a palette file holds ids in its indices or classes in its colours.
            With "auto", the palette itself must show which.
        allows_stray_colours: The files are known to hold a few pixels of no class, which are void.
        has_white_class: The id 255 is a class, except as the black entry that `write_label` gives to ignore.
    """

    ids: Mapping[int, ClassNameCandidates] = field(default_factory=dict)
    colours: Mapping[Colour, ClassNameCandidates] = field(default_factory=dict)
    display_colours: Mapping[Colour, ClassNameCandidates] = field(default_factory=dict)
    palette: Mapping[int, Colour] = field(default_factory=dict)
    palette_mode: Literal["auto", "indices", "colours"] = "auto"
    allows_stray_colours: bool = False
    has_white_class: bool = False


LabelFormatSource = str | LabelFormat | ClassSet | Mapping[int | str, str | None] | None


def _build_id_table(id_count: int, **ids_by_name: int | tuple[int, ...]) -> dict[int, ClassNameCandidates]:
    """Return the class names of the ids below `id_count`. Ids absent from `ids_by_name` are void."""
    table: dict[int, ClassNameCandidates] = dict.fromkeys(range(id_count), ())
    for name, ids in ids_by_name.items():
        for class_id in ids if isinstance(ids, tuple) else (ids,):
            table[class_id] = (name.replace("_", " "),)
    return table


# fmt: off
# The Cityscapes ids of the 19 training classes, in the order of their train ids.
CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
_CITYSCAPES_UNEVALUATED_CLASSES = {
    1: ("ego vehicle", (0, 0, 0)), 4: ("static", (20, 20, 20)), 5: ("dynamic", (111, 74, 0)),
    6: ("ground", (81, 0, 81)), 9: ("parking", (250, 170, 160)), 10: ("rail track", (230, 150, 140)),
    14: ("guard rail", (180, 165, 180)), 15: ("bridge", (150, 100, 100)), 16: ("tunnel", (150, 120, 90)),
    29: ("caravan", (0, 0, 90)), 30: ("trailer", (0, 0, 110)),
}
_SYNTHIA_IDS = _build_id_table(
    23, sky=1, building=2, road=3, sidewalk=4, fence=5, vegetation=6, pole=7, car=8, traffic_sign=9,
    person=10, bicycle=11, motorcycle=12, parking=13, road_work=14, traffic_light=15, terrain=16, rider=17,
    truck=18, bus=19, train=20, wall=21, lane_marking=22,
)
_IDDA_IDS = _build_id_table(
    24, building=1, fence=2, person=4, pole=5, road=(6, 7), sidewalk=8, vegetation=9, car=10, wall=11,
    traffic_sign=12, traffic_light=13, bicycle=16, motorcycle=17, rider=18, terrain=19, sky=20,
)
# The 32 colour classes, in groups that the `camvid` class set maps as the SegNet form does.
_CAMVID_GROUPS = {
    "sky": {"Sky": (128, 128, 128)},
    "building": {"Building": (128, 0, 0), "Wall": (64, 192, 0), "Bridge": (0, 128, 64),
                 "Tunnel": (64, 0, 64)},
    "pole": {"Column_Pole": (192, 192, 128), "TrafficCone": (0, 0, 64)},
    "road": {"Road": (128, 64, 128), "LaneMkgsDriv": (128, 0, 192), "LaneMkgsNonDriv": (192, 0, 64)},
    "sidewalk": {"Sidewalk": (0, 0, 192), "ParkingBlock": (64, 192, 128), "RoadShoulder": (128, 128, 192)},
    "tree": {"Tree": (128, 128, 0), "VegetationMisc": (192, 192, 0)},
    "sign": {"SignSymbol": (192, 128, 128), "Misc_Text": (128, 128, 64)},
    "traffic light": {"TrafficLight": (0, 64, 64)},
    "fence": {"Fence": (64, 64, 128)},
    "car": {"Car": (64, 0, 128), "SUVPickupTruck": (64, 128, 192)},
    "truck bus": {"Truck_Bus": (192, 128, 192)},
    "train": {"Train": (192, 64, 128)},
    "pedestrian": {"Pedestrian": (64, 64, 0)},
    "animal": {"Animal": (64, 128, 64)},
    "bicyclist": {"Bicyclist": (0, 128, 192)},
    "motorcycle": {"MotorcycleScooter": (192, 0, 192)},
    "void": {"Void": (0, 0, 0), "Archway": (192, 0, 128), "OtherMoving": (128, 64, 64),
             "Child": (192, 128, 64), "CartLuggagePram": (64, 0, 192)},
}
# Mapillary classes that differ by name from their Cityscapes class, by name prefix.
_MAPILLARY_GROUPS = {
    "road": ("Lane Marking",), "sidewalk": ("Curb",), "pole": ("Utility Pole",),
    "traffic light": ("Traffic Light",), "rider": ("Bicyclist", "Motorcyclist", "Other Rider"),
    "traffic sign": ("Traffic Sign (Front)", "Traffic Sign - Direction (Front)", "Traffic Sign - Parking",
                     "Traffic Sign - Temporary (Front)"),
    "train": ("On Rails",), "person": ("Person Group",),
}
# CARLA's tags that Cityscapes does not evaluate, with the colours of CARLA's CityScapesPalette.
_CARLA_EXTRA_COLOURS = {
    "static": (110, 190, 160), "dynamic": (170, 120, 50), "other": (55, 90, 80), "water": (45, 60, 150),
    "road line": (157, 234, 50), "ground": (81, 0, 81), "bridge": (150, 100, 100),
    "rail track": (230, 150, 140), "guard rail": (180, 165, 180), "rock": (180, 130, 70),
}
# Tag names from id 1 on; 0 is unlabelled. CARLA 0.9.14 renumbered them to follow Cityscapes.
_CARLA_TAGS = (*CITYSCAPES.names, *_CARLA_EXTRA_COLOURS)
_CARLA_0_9_13_TAGS = (
    "building", "fence", "other", "person", "pole", "road line", "road", "sidewalk", "vegetation", "vehicle",
    "wall", "traffic sign", "sky", "ground", "bridge", "rail track", "guard rail", "traffic light", "static",
    "dynamic", "water", "terrain",
)
_CARLA_FALLBACK_NAMES = {"road line": ("lane marking", "road"), "vehicle": ("car",)}
# fmt: on


def _build_colour_names(
    palette: Sequence[Colour], names: Sequence[ClassNameCandidates]
) -> dict[Colour, ClassNameCandidates]:
    """Return the class names of each colour, without the colours that several classes share."""
    counts = Counter(palette)
    return {colour: entry for colour, entry in zip(palette, names, strict=True) if counts[colour] == 1}


def _build_class_set_format(classes: ClassSet) -> LabelFormat:
    """Return the format of files that hold the ids or colours of `classes`."""
    ids = {class_id: (name,) if name else () for class_id, name in classes.get_names_by_id().items()}
    colours = {colour: (name,) if name else () for colour, name in classes.get_names_by_colour().items()}
    display_colours = {}
    if not classes.own_colours:
        display_colours = _build_colour_names(classes.palette, [(name,) for name in classes.names])
    return LabelFormat(
        {IGNORE_INDEX: (), **ids}, colours, display_colours, has_white_class=bool(ids.get(IGNORE_INDEX))
    )


def _build_cityscapes_format() -> LabelFormat:
    # GTA5 shares these ids and adds 34, the licence plate.
    ids = _build_id_table(35, **dict(zip(CITYSCAPES.names, CITYSCAPES_IDS, strict=True)))
    palette = dict(zip(CITYSCAPES_IDS, CITYSCAPES.palette, strict=True))
    colours: dict[Colour, ClassNameCandidates] = {}
    for class_id, (name, colour) in _CITYSCAPES_UNEVALUATED_CLASSES.items():
        ids[class_id] = (name,)
        colours[colour] = (name,)
        palette[class_id] = colour
    colours.update(_build_class_set_format(CITYSCAPES).colours)
    # The pole group and the licence plate are void, but have the colours of the pole and the car.
    palette[18] = palette[17]
    palette[34] = palette[26]
    return LabelFormat(ids, colours, palette=palette)


def _build_mapillary_format(metainfo: dict) -> LabelFormat:
    def get_name_candidates(name: str) -> ClassNameCandidates:
        groups = [group for group, prefixes in _MAPILLARY_GROUPS.items() if name.startswith(prefixes)]
        return (name,) if name == "Curb Cut" else (name, *groups)

    names = [get_name_candidates(name) for name in metainfo["classes"]]
    palette = [(red, green, blue) for red, green, blue in metainfo["palette"]]
    colours = _build_colour_names(palette, names)
    return LabelFormat(dict(enumerate(names)), colours, palette=dict(enumerate(palette)))


def _build_carla_format(tags: Sequence[str], **colour_overrides: Colour) -> LabelFormat:
    colours_by_tag = dict(zip(CITYSCAPES.names, CITYSCAPES.palette, strict=True))
    colours_by_tag.update(_CARLA_EXTRA_COLOURS, **colour_overrides)
    names = [(), *((tag, *_CARLA_FALLBACK_NAMES.get(tag, ())) for tag in tags)]
    palette = [BLACK, *(colours_by_tag[tag] for tag in tags)]
    return LabelFormat(dict(enumerate(names)), _build_colour_names(palette, names))


_CITYSCAPES_FORMAT = _build_cityscapes_format()
_CAMVID_COLOURS = {
    colour: (name, group) for group, members in _CAMVID_GROUPS.items() for name, colour in members.items()
}
LABEL_FORMATS = {
    "cityscapes": _CITYSCAPES_FORMAT,
    "cityscapes-train-ids": replace(_build_class_set_format(CITYSCAPES), colours=_CITYSCAPES_FORMAT.colours),
    "synthia": LabelFormat(_SYNTHIA_IDS),
    "idda": LabelFormat(_IDDA_IDS),
    "camvid": replace(_build_class_set_format(CAMVID), colours=_CAMVID_COLOURS),
    "camvid-colour": LabelFormat(colours=_CAMVID_COLOURS, allows_stray_colours=True),
    "kitti-road": _build_class_set_format(KITTI_ROAD),
    "mapillary-v1": _build_mapillary_format(MapillaryDataset_v1.METAINFO),
    "mapillary-v2": _build_mapillary_format(MapillaryDataset_v2.METAINFO),
    "voc": _build_class_set_format(PASCAL_VOC),
    "carla": _build_carla_format(_CARLA_TAGS),
    "carla-0.9.13": _build_carla_format(_CARLA_0_9_13_TAGS, fence=(100, 40, 40), vehicle=(0, 0, 142)),
}


def _build_default_format(classes: ClassSet) -> LabelFormat:
    """Return the format of `classes`. A built-in class set also has its dataset's remaining colours."""
    class_set_format = _build_class_set_format(classes)
    for format_name, built_in_classes in (("cityscapes-train-ids", CITYSCAPES), ("camvid", CAMVID)):
        if class_set_format == _build_class_set_format(built_in_classes):
            return LABEL_FORMATS[format_name]
    return class_set_format


def load_label_format(label_format: LabelFormatSource, classes: ClassSet) -> LabelFormat:
    """Resolve the `label_format` option.

    Args:
        label_format: A key of `LABEL_FORMATS`; "binary"; a dict from ids to class names (None for
            void); or the class set that the files were written with. None and "own" select the values
            of `classes`, as do "palette-indices" and "palette-colours", which also set `palette_mode`.
        classes: The class set that the files are read as.

    Raises:
        InputError: The format name, or a class name in the dict, is unknown.
    """
    if isinstance(label_format, LabelFormat):
        return label_format
    if isinstance(label_format, ClassSet):
        stored_format = _build_default_format(label_format)
        # `write_label` draws ignored pixels in black.
        return replace(stored_format, display_colours={BLACK: (), **stored_format.display_colours})
    if isinstance(label_format, Mapping):
        for name in filter(None, label_format.values()):
            if classes.find_index([name]) == IGNORE_INDEX:
                check_choice(dict.fromkeys(classes.names), name, "class in `label_format`")
        ids = {int(class_id): (name,) if name else () for class_id, name in label_format.items()}
        return LabelFormat({IGNORE_INDEX: (), **ids})
    default_format = _build_default_format(classes)
    if label_format is None:
        return default_format
    background = (classes.names[0],)
    foreground = (classes.names[1],)
    class_set_formats = {
        "own": default_format,
        "binary": LabelFormat(
            {0: background, 1: foreground, 255: foreground}, {BLACK: background, WHITE: foreground}
        ),
        "palette-indices": replace(default_format, palette_mode="indices"),
        "palette-colours": replace(default_format, palette_mode="colours"),
    }
    return check_choice({**LABEL_FORMATS, **class_set_formats}, label_format, "label format")
