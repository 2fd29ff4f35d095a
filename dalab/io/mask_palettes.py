"""Deciding whether a palette mask holds its classes in the indices or in the colours.

Labelling tools write class ids as indices, with a palette for display. Editors and optimisers keep the
colours and renumber the indices. The file does not record which kind it is.
"""

import colorsys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..ops import IGNORE_INDEX
from ..ops.confusion import count_values
from ..utils.errors import InputError
from .class_colours import complete_palette
from .classes import BUILT_IN_CLASS_SETS, CITYSCAPES
from .label_formats import LabelFormat
from .mask_values import UNKNOWN_INDEX, ColourTable, is_grey

PALETTE_SIZE = 256
MIN_OFFICIAL_PALETTE_AGREEMENT = 0.9  # releases of a dataset differ in a few colours
MIN_SORTED_PALETTE_SIZE = 4  # a shorter palette is often sorted by chance
PALETTE_ADVICE = (
    "If the indices are class ids, set `label_format` to 'palette-indices'. If the colours identify the "
    "classes, list them in `classes` and set `label_format` to 'palette-colours'."
)
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def _build_voc_colour_map() -> np.ndarray:
    """Return the (256, 3) colour map of Pascal VOC and LabelMe: an index's bits, dealt to the channels."""
    indices = np.arange(PALETTE_SIZE)[:, None]
    channels = np.arange(3)
    return np.sum([(indices >> (3 * bit + channels) & 1) << (7 - bit) for bit in range(3)], 0).astype(
        np.uint8
    )


VOC_COLOUR_MAP = _build_voc_colour_map()
VOC_VOID_COLOUR = (224, 224, 192)


def has_voc_colours(label_format: LabelFormat) -> bool:
    """Return whether the declared class colours are the first entries of the VOC colour map."""
    leading_colours = set(map(tuple, VOC_COLOUR_MAP[: len(label_format.colours) + 2].tolist()))
    class_colours = {colour for colour, names in label_format.colours.items() if names}
    return bool(class_colours) and class_colours <= leading_colours


def _is_dalab_palette(colours: np.ndarray) -> bool:
    """Return whether (N, 3) `colours` are, in order, those of a built-in set or automatic ones of dalab."""
    palette = [(red, green, blue) for red, green, blue in colours.tolist()]
    if any(palette == classes.palette for classes in BUILT_IN_CLASS_SETS.values()):
        return True
    fixed_colours = [colour if colour in CITYSCAPES.palette else None for colour in palette]
    if None not in fixed_colours:
        return False  # Cityscapes' colours show nothing about the order
    released_palette = []  # the automatic colours of version 0.1.0
    for index, colour in enumerate(fixed_colours):
        channels = colorsys.hsv_to_rgb(index * 0.618 % 1, 0.7, (250, 190, 130)[index % 3])
        released_palette.append(colour or tuple(map(int, channels)))
    return palette == released_palette or palette == complete_palette(fixed_colours)


@dataclass(frozen=True)
class Palette:
    """The palette of one file.

    Attributes:
        colours: (256, 3) uint8 RGB, padded with black.
        length: The number of entries that the file stores.
        indices: (H, W) uint8 palette index of each pixel.
        transparent_mask: (256,) bool, the fully transparent entries.
    """

    colours: np.ndarray
    length: int
    indices: np.ndarray
    transparent_mask: np.ndarray

    @cached_property
    def used_mask(self) -> np.ndarray:
        """The entries that some pixel has. A dataset's official palette is recognised without this pass."""
        return count_values([self.indices]) > 0

    @property
    def filler_mask(self) -> np.ndarray:
        """The entries that are black or continue a grey ramp, as encoders pad a palette."""
        is_ramp = (self.colours == np.arange(PALETTE_SIZE)[:, None]).all(1)
        return is_ramp | ~self.colours.any(1)

    @property
    def is_black_and_white(self) -> bool:
        """Whether an entry below 255 is white, and the pixels use at most one black and one white entry."""
        is_white = (self.colours[:IGNORE_INDEX] == 255).all(1)
        if not is_white.any():
            return False
        used_colours = self.colours[:IGNORE_INDEX][self.used_mask[:IGNORE_INDEX]].tolist()
        return sorted(used_colours) in ([[0] * 3], [[255] * 3], [[0] * 3, [255] * 3])


class PaletteInterpreter:
    """Decides how the palette masks of one label format are read.

    Args:
        label_format: The format of the files.
        indices_by_id: (256,) class index of each id, or `UNKNOWN_INDEX`.
        colour_table: The declared and the display colours.
        class_count: The size of the class set.
    """

    def __init__(
        self,
        label_format: LabelFormat,
        indices_by_id: np.ndarray,
        colour_table: ColourTable,
        class_count: int,
    ) -> None:
        self.label_format = label_format
        self.indices_by_id = indices_by_id
        self.colour_table = colour_table
        self.class_count = class_count
        self.named_id_count = sum(1 for names in label_format.ids.values() if names)
        # Other class sets share colours with the VOC map by chance, which is no evidence about the indices.
        self.declares_voc_colours = has_voc_colours(label_format)

    def holds_ids(self, path: Path, palette: Palette) -> bool:
        """Return True if the indices of `path` are ids, and False if it must be read by its colours.

        Raises:
            InputError: The colours contradict the indices, or the indices were evidently renumbered.
        """
        if self.label_format.palette_mode != "auto":
            return self.label_format.palette_mode == "indices"
        if not self.label_format.ids:
            return False
        if self._is_official_palette(palette):
            return True

        visible_mask = palette.used_mask & ~palette.transparent_mask
        if not palette.used_mask.all():  # only a quantiser fills the palette up to the ignore index
            visible_mask[IGNORE_INDEX] = False
        indices_by_entry = self.colour_table.map_palette(palette.colours)
        known_mask = indices_by_entry != UNKNOWN_INDEX
        # A palette of ids also colours the classes that this file lacks. One made from pixels does not.
        spare_mask = ~palette.used_mask & ~palette.filler_mask
        spare_mask[IGNORE_INDEX] = False
        is_compact = not spare_mask.any() and palette.used_mask[: palette.used_mask.sum()].all()
        # Black is no evidence as a void colour, since most palettes give it to id 0.
        evidence_mask = visible_mask & known_mask
        evidence_mask &= palette.colours.any(1) | (indices_by_entry != IGNORE_INDEX)
        conflict_mask = evidence_mask & (indices_by_entry != self.indices_by_id)
        has_only_known_colours = known_mask[visible_mask].all()
        has_only_known_ids = (self.indices_by_id[visible_mask] != UNKNOWN_INDEX).all()

        unknown_spare_count = np.count_nonzero(spare_mask & ~known_mask)
        if (
            has_only_known_colours
            and self.label_format.colours
            and unknown_spare_count == 1
            and conflict_mask.any()
        ):
            return False  # an editor has added one entry, such as its canvas colour
        if has_only_known_colours and not (has_only_known_ids and unknown_spare_count):
            # Where both readings agree, the indices are faster. They also give the class of a transparent
            # entry, unless the palette was made from pixels.
            if (palette.used_mask & palette.transparent_mask).any() and is_compact:
                return False
            return (indices_by_entry == self.indices_by_id)[visible_mask].all()
        is_voc_map = np.array_equal(palette.colours[: palette.length], VOC_COLOUR_MAP[: palette.length])
        if is_voc_map and not self.declares_voc_colours:
            return True
        if not spare_mask.any() and self._encodes_ids_as_colours(palette.colours[visible_mask]):
            return False
        # Any two of these signs show that the palette was made from the colours of pixels.
        if [is_compact, conflict_mask.any(), not has_only_known_ids].count(True) >= 2:
            return False  # anti-aliased edges, or else an error that lists the unknown colours
        if conflict_mask.any():
            index = int(conflict_mask.argmax())
            raise _build_ambiguity_error(
                path,
                f"its palette contradicts its indices (index {index} has the colour "
                f"{palette.colours[index].tolist()}, which belongs to another class)",
            )
        if is_compact and not self._has_id_order(palette, palette.colours[evidence_mask].any()):
            unknown_colours = palette.colours[visible_mask & ~known_mask][:8].tolist()
            raise _build_ambiguity_error(
                path,
                "its palette lists only the colours in use, as after an editor or optimiser has renumbered "
                f"the indices, and it holds colours of no class: {', '.join(map(str, unknown_colours))}",
            )
        return True

    def _is_official_palette(self, palette: Palette) -> bool:
        official_colours = self.label_format.palette
        if not official_colours:
            return False
        match_mask = (palette.colours[list(official_colours)] == list(official_colours.values())).all(1)
        return match_mask.mean() >= MIN_OFFICIAL_PALETTE_AGREEMENT

    def _encodes_ids_as_colours(self, colours: np.ndarray) -> bool:
        """Return whether the (N, 3) `colours` are ids as grey levels or in the red channel."""
        levels = colours[:, 0]
        if not (self.indices_by_id[levels] != UNKNOWN_INDEX).all():
            return False
        if set(levels.tolist()) <= {0, 255} and levels.any():
            # With two classes, black and white display the ids 0 and 1. Pure red always displays an id.
            return is_grey(colours) and self.class_count > 2
        return is_grey(colours) or not colours[:, 1:].any()

    def _has_id_order(self, palette: Palette, has_matching_colour: bool) -> bool:
        """Return whether a compact palette is that of a file of ids in which every listed class occurs."""
        colours = palette.colours[palette.used_mask]
        has_all_classes = len(colours) >= self.named_id_count
        # `write_label` pads the palette, but so do TIFF files and some editors: the padding is no evidence.
        ordered_colours = palette.colours[:IGNORE_INDEX][palette.used_mask[:IGNORE_INDEX]]
        if palette.length == PALETTE_SIZE and (has_matching_colour or _is_dalab_palette(ordered_colours)):
            return True
        voc_colours = VOC_COLOUR_MAP[: self.named_id_count + 1].tolist()
        if all(
            colour in voc_colours for colour in colours.tolist()
        ):  # each of which shows its original index
            return has_all_classes and colours.tolist() == voc_colours[: len(colours)]
        # By convention id 0 is black, which a quantiser puts first only if it sorts by brightness.
        is_sorted = len(colours) >= MIN_SORTED_PALETTE_SIZE and (np.diff(colours @ _LUMA_WEIGHTS) > 0).all()
        return has_all_classes and not colours[0].any() and not is_sorted


def _build_ambiguity_error(path: Path, cause: str) -> InputError:
    return InputError(f"Cannot read {path}: {cause}. {PALETTE_ADVICE}")
