"""Reading and writing mask files, which store one class for each pixel."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ..ops import IGNORE_INDEX
from ..utils.errors import InputError, check_choice
from ..utils.files import write_atomically
from .classes import (
    BACKGROUND_NAME,
    BUILT_IN_CLASS_SETS,
    MIN_GREY_LEVEL_SPACING,
    ClassSet,
    Colour,
    normalize_class_name,
)
from .image_metadata import apply_orientation, get_pending_orientation
from .images import JPEG_FORMATS, decode_image, open_image
from .jpeg import decode_jpeg
from .label_formats import BLACK, WHITE, ClassNameCandidates, LabelFormatSource, load_label_format
from .mask_edges import find_antialiased_pixels, match_lossy_colours
from .mask_palettes import (
    PALETTE_ADVICE,
    PALETTE_SIZE,
    VOC_VOID_COLOUR,
    Palette,
    PaletteInterpreter,
    has_voc_colours,
)
from .mask_values import UNKNOWN_INDEX, ColourTable, is_grey, pack_colours, unpack_colours

CLASSES_CHUNK_KEY = "dalab classes"
ID_COUNT = 2**16
MAX_LISTED_VALUE_COUNT = 40


@dataclass(frozen=True)
class DecodedMask:
    """The content of a mask file.

    Attributes:
        label: (H, W) uint8 class indices, with 255 for ignore.
        encoding: How the file stores its classes, such as "grey ids" or "palette colours".
        undecidable_pixel_count: The blended, transparent or stray pixels that were set to ignore.
    """

    label: np.ndarray
    encoding: str
    undecidable_pixel_count: int = 0


class MaskReader:
    """Reads grey, palette, colour, 16-bit and JPEG masks as indices into a class set.

    Args:
        classes: The class set to read the files as. Classes of `label_format` map onto it by name.
        label_format: The meaning of the files' values; see `load_label_format`.
        rename: Maps a class of the files to one of `classes`, or to None for ignore.

    Attributes:
        signature: A hash of the whole mapping, for cache keys.
    """

    def __init__(
        self,
        classes: ClassSet,
        label_format: LabelFormatSource = None,
        rename: Mapping[str, str | None] | None = None,
    ) -> None:
        self.format = load_label_format(label_format, classes)
        self._classes = classes
        self._renames = {normalize_class_name(name): new_name for name, new_name in (rename or {}).items()}
        self._check_renames()

        self._indices_by_id = np.full(ID_COUNT, UNKNOWN_INDEX, np.uint8)
        for class_id, names in self.format.ids.items():
            if not 0 <= class_id < ID_COUNT:
                raise InputError(f"The ids of `label_format` must be from 0 to 65535, not {class_id}.")
            self._indices_by_id[class_id] = self._find_class_index(names)
        declared = {colour: self._find_class_index(names) for colour, names in self.format.colours.items()}
        if has_voc_colours(self.format):
            declared.setdefault(VOC_VOID_COLOUR, IGNORE_INDEX)
        display = {
            colour: self._find_class_index(names) for colour, names in self.format.display_colours.items()
        }
        self._declared_colours = ColourTable(declared)
        self._all_colours = ColourTable({**display, **declared}) if display else self._declared_colours
        self._grey_levels = self._build_grey_level_table()
        self._palette_interpreter = PaletteInterpreter(
            self.format, self._indices_by_id[:PALETTE_SIZE], self._all_colours, len(classes)
        )
        self._background_colours = self._find_background_colours()
        # A simulator's red-channel ids are valid in a built-in class set too, but denote other classes.
        self._refuses_red_ids = label_format is None and classes in BUILT_IN_CLASS_SETS.values()
        rules = (
            self.format,
            declared,
            display,
            self._grey_levels.indices_by_colour,
            len(classes),
            self._background_colours,
            self._refuses_red_ids,
        )
        self.signature = hashlib.sha1(self._indices_by_id.tobytes() + repr(rules).encode()).hexdigest()

    def _check_renames(self) -> None:
        candidates = [*self.format.ids.values(), *self.format.colours.values()]
        format_names = {normalize_class_name(name): name for names in candidates for name in names}
        for name, new_name in self._renames.items():
            check_choice(format_names, name, "class in `rename`")
            if new_name is not None:
                check_choice(dict.fromkeys(self._classes.names), new_name, "class in `rename`")

    def _find_class_index(self, names: ClassNameCandidates) -> int:
        for name in map(normalize_class_name, names):
            if name in self._renames:
                new_name = self._renames[name]
                return IGNORE_INDEX if new_name is None else self._classes.find_index([new_name])
        return self._classes.find_index(names)

    def _build_grey_level_table(self) -> ColourTable:
        """Return the grey levels that an anti-aliased or JPEG mask may be drawn in. There may be none."""
        ids = sorted(class_id for class_id in self.format.ids if class_id <= 255)
        declared = self._declared_colours.indices_by_colour
        if WHITE in declared:
            return ColourTable({})  # the declared colours take precedence
        if ids == [0, 1, IGNORE_INDEX]:  # two classes, so black and white are plainly binary
            return ColourTable({BLACK: self._indices_by_id[0], WHITE: self._indices_by_id[1]})
        if self.format.has_white_class:  # its other id occurs only in dalab's outputs
            ids = [level for level in ids if level == 255 or self.format.ids[level] != self.format.ids[255]]
        if len(ids) > 1 and np.diff(ids).min() >= MIN_GREY_LEVEL_SPACING:
            return ColourTable({(level, level, level): self._indices_by_id[level] for level in ids})
        return ColourTable({})

    def _find_background_colours(self) -> list[Colour]:
        """Return the colours that mean background even where they are transparent."""
        declared = self._declared_colours.indices_by_colour
        if len(self._classes) == 2 and declared.get(BLACK, self._indices_by_id[0]) == 0:
            return [BLACK]
        background_index = self._classes.find_index([BACKGROUND_NAME])
        if background_index == IGNORE_INDEX:
            return []
        indices_by_colour = declared or {BLACK: self._indices_by_id[0]}
        return [colour for colour, index in indices_by_colour.items() if index == background_index]

    def _check_red_ids(self, path: Path) -> None:
        if self._refuses_red_ids:
            raise InputError(
                f"{path} holds ids in its red channel, as simulators write them. Set `label_format` to "
                "'carla' (0.9.14 and later), 'carla-0.9.13', 'idda' or 'synthia', or to 'own' if they are "
                "the ids of `classes`."
            )

    def __call__(self, path: Path, upright: bool = True) -> np.ndarray:
        """Return the `label` of `read(path, upright)`: (H, W) uint8 class indices, with 255 for ignore."""
        return self.read(path, upright).label

    def read(self, path: Path, upright: bool = True) -> DecodedMask:
        """Decode a mask file.

        Args:
            path: The mask file.
            upright: Whether to apply the EXIF orientation, as `read_image` does.

        Raises:
            InputError: The file is corrupt, holds a value of no class, or has an ambiguous encoding.
        """
        with open_image(path) as image:
            orientation = get_pending_orientation(image, path, upright)
            mask = self._decode_file(path, image)
        return replace(mask, label=apply_orientation(mask.label, orientation))

    def _decode_file(self, path: Path, image: Image.Image) -> DecodedMask:
        if image.mode == "P":
            return self._decode_palette(path, image)
        if image.mode == "1":
            levels = np.asarray(image.convert("L"))
            if self._indices_by_id[1] != UNKNOWN_INDEX and WHITE not in self.format.colours:
                levels = levels.clip(max=1)
            return self._decode_grey(path, levels, None)
        pixels, transparent_mask = _read_pixels(path, image, self._background_colours)
        if _is_lossy(path, image):
            format_name = "JPEG" if image.format in JPEG_FORMATS else f"lossy {image.format}"
            return self._decode_lossy(path, pixels, transparent_mask, format_name)
        if pixels.ndim == 2:
            return self._decode_grey(path, pixels, transparent_mask)
        if pixels.dtype != np.uint8:  # SYNTHIA, which has instance ids in the green channel
            if not is_grey(pixels):
                self._check_red_ids(path)
            return self._decode_ids(path, pixels[..., 0], transparent_mask, "red-channel ids")
        return self._decode_colours(path, pixels, transparent_mask)

    def _map_ids(self, ids: np.ndarray) -> np.ndarray:
        return cv2.LUT(ids, self._indices_by_id[:256]) if ids.dtype == np.uint8 else self._indices_by_id[ids]

    def _decode_ids(
        self, path: Path, ids: np.ndarray, transparent_mask: np.ndarray | None, encoding: str
    ) -> DecodedMask:
        if ids.dtype not in (np.uint8, np.uint16):
            if not ((ids >= 0) & (ids < ID_COUNT) & (ids == np.floor(ids))).all():
                raise InputError(f"{path} holds values that are not integers from 0 to 65535.")
            ids = ids.astype(np.uint16)
        label = self._map_ids(ids)
        mask = _build_mask(label, encoding, transparent_mask)
        if mask is None:
            raise _build_unknown_value_error(path, ids[label == UNKNOWN_INDEX])
        return mask

    def _decode_grey(
        self, path: Path, levels: np.ndarray, transparent_mask: np.ndarray | None
    ) -> DecodedMask:
        if levels.dtype != np.uint8:
            return self._decode_ids(path, levels, transparent_mask, "grey ids")
        label = self._map_ids(levels)
        mask = _build_mask(label, "grey ids", transparent_mask)
        # White is not the ignore id if it is a class's colour and the other levels are colours too.
        white_index = self._declared_colours.indices_by_colour.get(WHITE, self._indices_by_id[255])
        if mask and (white_index == self._indices_by_id[255] or levels.max() < 255):
            return mask
        rgb = cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB)
        mask = _build_mask(self._declared_colours.map_image(rgb), "grey colours", transparent_mask) or mask
        if mask:
            return mask
        for table in (self._grey_levels, self._declared_colours):
            mask, _ = _decode_antialiased(rgb, table, "anti-aliased grey levels", transparent_mask)
            if mask:
                return mask
        raise _build_unknown_value_error(path, levels[label == UNKNOWN_INDEX])

    def _decode_colours(
        self, path: Path, rgb: np.ndarray, transparent_mask: np.ndarray | None
    ) -> DecodedMask:
        label = self._declared_colours.map_image(rgb)
        mask = _build_mask(label, "RGB colours", transparent_mask)
        if mask:
            return mask
        if self.format.allows_stray_colours:
            stray_mask = label == UNKNOWN_INDEX
            return _ignore_pixels(label, "RGB colours", stray_mask, transparent_mask)

        red = np.ascontiguousarray(rgb[..., 0])
        id_label = self._map_ids(red)
        id_mask = _build_mask(id_label, "red-channel ids", transparent_mask)
        has_equal_channels = is_grey(rgb)
        has_only_red = not rgb[..., 1:].any()
        # Pure red on black is a drawing of a class, not the ignore id among pixels of id 0.
        is_red_drawing = self._indices_by_id[255] == IGNORE_INDEX and not (red % 255).any()
        if has_only_red and not has_equal_channels and not is_red_drawing:
            if id_mask or red.max() < MIN_GREY_LEVEL_SPACING:
                self._check_red_ids(path)
            if id_mask:
                return id_mask
        if not (id_mask and has_equal_channels) and self._all_colours is not self._declared_colours:
            mask = _build_mask(self._all_colours.map_image(rgb), "RGB colours", transparent_mask)
            if mask:
                return mask
        if has_equal_channels:
            return self._decode_grey(path, red, transparent_mask)

        mask, unlisted_mask = _decode_antialiased(rgb, self._all_colours, "RGB colours", transparent_mask)
        if mask:
            return mask
        if has_only_red and not id_mask:
            raise _build_unknown_value_error(path, red[id_label == UNKNOWN_INDEX], "red-channel values")
        raise _build_unknown_value_error(path, rgb[unlisted_mask])

    def _decode_palette(self, path: Path, image: Image.Image) -> DecodedMask:
        indices = np.asarray(image)
        palette = _get_palette(image, indices)
        is_auto = self.format.palette_mode == "auto"
        is_binary = (
            self._grey_levels.indices_by_colour.keys() == {BLACK, WHITE} and BLACK not in self.format.colours
        )
        if is_auto and is_binary and palette.is_black_and_white:
            indices_by_entry = self._grey_levels.map_palette(palette.colours)
            indices_by_entry[IGNORE_INDEX] = IGNORE_INDEX
            return DecodedMask(cv2.LUT(indices, indices_by_entry), "palette colours")
        if self._palette_interpreter.holds_ids(path, palette):
            mask = self._decode_ids(path, indices, None, "palette indices")
            if self.format.has_white_class and not palette.colours[IGNORE_INDEX].any():
                mask.label[indices == IGNORE_INDEX] = IGNORE_INDEX
            return mask
        try:
            return self._decode_palette_colours(path, palette)
        except InputError as error:
            if not is_auto:
                raise
            raise InputError(
                f"{error} Its palette was read by colour, since the indices look renumbered by an editor or "
                f"optimiser. {PALETTE_ADVICE}"
            ) from error

    def _decode_palette_colours(self, path: Path, palette: Palette) -> DecodedMask:
        indices = palette.indices
        hidden_entry_mask = palette.transparent_mask & palette.used_mask
        hidden_entry_mask &= ~_find_hidden_background(
            palette.colours,
            hidden_entry_mask,
            palette.used_mask & ~hidden_entry_mask,
            self._background_colours,
        )
        transparent_mask = hidden_entry_mask[indices] if hidden_entry_mask.any() else None
        colours = palette.colours.copy()
        # Index 255 is ignore whatever its colour, unless a quantiser has filled the whole palette.
        has_ignore_entry = not palette.used_mask.all()
        if self.format.has_white_class and colours[IGNORE_INDEX].any():
            has_ignore_entry = False
        visible_indices = np.flatnonzero(palette.used_mask & ~hidden_entry_mask)
        if len(visible_indices):  # so that the other entries have no effect on how the colours are read
            colours[hidden_entry_mask] = colours[visible_indices[0]]
            if has_ignore_entry:
                colours[IGNORE_INDEX] = colours[visible_indices[0]]
        label = cv2.LUT(indices, self._declared_colours.map_palette(colours))
        mask = _build_mask(label, "palette colours", transparent_mask)
        if mask is None:
            rgb = cv2.LUT(cv2.cvtColor(indices, cv2.COLOR_GRAY2RGB), colours[None])
            mask = self._decode_colours(path, rgb, transparent_mask)
        if has_ignore_entry and palette.used_mask[IGNORE_INDEX]:
            mask.label[indices == IGNORE_INDEX] = IGNORE_INDEX
        return replace(mask, encoding="palette colours")

    def _decode_lossy(
        self, path: Path, pixels: np.ndarray, transparent_mask: np.ndarray | None, format_name: str
    ) -> DecodedMask:
        rgb = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels
        for table, description in ((self._grey_levels, "grey levels"), (self._all_colours, "colours")):
            if len(table) < 2 or rgb.dtype != np.uint8:
                continue
            is_binary = table.indices_by_colour.keys() == {BLACK, WHITE}
            label = match_lossy_colours(rgb, table, is_binary)
            if label is not None:
                encoding = f"{format_name} {'black and white' if is_binary else description}"
                return _ignore_pixels(label, encoding, label == UNKNOWN_INDEX, transparent_mask)
        raise InputError(
            f"Cannot read {path}: it is a {format_name} mask with regions that match no class colour. Lossy "
            "compression preserves black and white and distinct colours, but not consecutive ids. Export "
            "the masks as PNG, or list their colours in `classes`."
        )


def _is_lossy(path: Path, image: Image.Image) -> bool:
    if image.format == "WEBP":
        return b"VP8L" not in path.read_bytes()  # the chunk type of lossless WebP
    return image.format in (*JPEG_FORMATS, "AVIF")


def _find_hidden_background(
    colours: np.ndarray,
    transparent_mask: np.ndarray,
    opaque_mask: np.ndarray,
    background_colours: Sequence[Colour],
) -> np.ndarray:
    """Return the transparent ones of (..., 3) or (..., 1) `colours` that have a background colour.

    There are none if the background is also drawn opaquely, since transparency then means something else.
    """
    background_mask = np.zeros_like(transparent_mask)
    for colour in background_colours:
        background_mask |= (colours == colour).all(-1)
    if (background_mask & opaque_mask).any():
        return np.zeros_like(transparent_mask)
    return background_mask & transparent_mask


def _read_pixels(
    path: Path, image: Image.Image, background_colours: Sequence[Colour]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the (H, W) or RGB (H, W, 3) values of a mask, and its transparent pixels if it has any."""
    if image.format in JPEG_FORMATS:
        return decode_jpeg(path.read_bytes()), None
    has_alpha = image.mode in ("LA", "PA", "RGBA") or "transparency" in image.info
    alpha = None
    if image.mode in ("L", "LA") and image.format != "PPM":  # Pillow would scale a PGM's ids by its maxval
        pixels = np.asarray(image.getchannel("L") if has_alpha else image)
        if has_alpha:
            alpha = np.asarray(image.convert("LA").getchannel("A"))
    elif image.format == "TIFF" and image.mode == "RGBA":  # OpenCV would multiply the colours by alpha
        pixels = np.array(image.convert("RGB"))
        alpha = np.asarray(image.getchannel("A"))
    else:
        # Pillow would keep only the high byte of 16-bit colour, which turns SYNTHIA's labels to 0.
        pixels = decode_image(path, cv2.IMREAD_UNCHANGED)
        if pixels.ndim == 3:
            if has_alpha and pixels.shape[2] == 4:
                alpha = pixels[..., 3]
            pixels = (
                cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.dtype == np.uint8 else pixels[..., 2::-1]
            )
    if alpha is None or alpha.all():
        return pixels, None

    transparent_mask = alpha == 0
    if transparent_mask.all() and (pixels != pixels[0, 0]).any():
        raise InputError(f"{path} is fully transparent but hides several colours. Remove its alpha channel.")
    transparent_mask &= ~_find_hidden_background(
        np.atleast_3d(pixels), transparent_mask, alpha == alpha.max(initial=1), background_colours
    )
    # A hidden colour must have no effect on how the visible ones are read.
    pixels = pixels.copy()
    pixels[transparent_mask] = pixels[np.unravel_index(alpha.argmax(), alpha.shape)]
    return pixels, transparent_mask


def _get_palette(image: Image.Image, indices: np.ndarray) -> Palette:
    stored_colours = np.reshape(image.getpalette() or [], (-1, 3))[:PALETTE_SIZE]
    colours = np.zeros((PALETTE_SIZE, 3), np.uint8)
    colours[: len(stored_colours)] = stored_colours
    transparent_mask = np.zeros(PALETTE_SIZE, bool)
    transparency = image.info.get("transparency")  # one transparent index, or an alpha for each entry
    if isinstance(transparency, bytes):
        alphas = np.frombuffer(transparency[:PALETTE_SIZE], np.uint8)
        transparent_mask[: len(alphas)] = alphas == 0
    elif transparency in range(PALETTE_SIZE):
        transparent_mask[transparency] = True
    return Palette(colours, len(stored_colours), indices, transparent_mask)


def _ignore_pixels(label: np.ndarray, encoding: str, *undecidable_masks: np.ndarray | None) -> DecodedMask:
    """Set the pixels of all `undecidable_masks` to ignore, in place, and count them."""
    masks = [mask for mask in undecidable_masks if mask is not None]
    if not masks:
        return DecodedMask(label, encoding)
    undecidable_mask = np.logical_or.reduce(masks)
    label[undecidable_mask] = IGNORE_INDEX
    return DecodedMask(label, encoding, int(np.count_nonzero(undecidable_mask)))


def _build_mask(label: np.ndarray, encoding: str, transparent_mask: np.ndarray | None) -> DecodedMask | None:
    """Return `label` with its transparent pixels ignored, or None if a visible pixel has no class."""
    mask = _ignore_pixels(label, encoding, transparent_mask)
    return None if (label == UNKNOWN_INDEX).any() else mask


def _decode_antialiased(
    rgb: np.ndarray, table: ColourTable, encoding: str, transparent_mask: np.ndarray | None
) -> tuple[DecodedMask | None, np.ndarray]:
    """Return the mask with its blended pixels ignored, or None, and the pixels of unlisted colours."""
    label = table.map_image(rgb)
    mask = _build_mask(label, encoding, transparent_mask)
    if mask or not len(table):
        return mask, label == UNKNOWN_INDEX
    blended_mask, unlisted_mask = find_antialiased_pixels(rgb, label, table, transparent_mask)
    if unlisted_mask.any():
        return None, unlisted_mask
    return _ignore_pixels(label, encoding, blended_mask, transparent_mask), unlisted_mask


def _build_unknown_value_error(path: Path, values: np.ndarray, description: str = "values") -> InputError:
    """Return the error that lists the distinct ones of (N,) ids or (N, 3) colours, or the most frequent."""
    is_colour = values.ndim == 2
    distinct_values, counts = np.unique(pack_colours(values) if is_colour else values, return_counts=True)
    frequent_values = distinct_values[np.argsort(-counts, kind="stable")[:MAX_LISTED_VALUE_COUNT]]
    listed_values = unpack_colours(frequent_values) if is_colour else frequent_values
    listing = ", ".join(map(str, sorted(listed_values.tolist())))
    if len(distinct_values) > len(listed_values):
        listing += f" and {len(distinct_values) - len(listed_values):,} rarer ones"
    return InputError(
        f"{path} holds {'colours' if is_colour else description} of no class: {listing}. "
        "Add them to `classes`, or set `label_format`."
    )


def build_colour_table(classes: ClassSet) -> np.ndarray:
    """Return the (256, 3) uint8 colour of each class index, with black for ignore."""
    table = np.zeros((256, 3), np.uint8)
    table[: len(classes)] = classes.palette
    return table


def write_label(path: Path, label: np.ndarray, classes: ClassSet) -> None:
    """Atomically write (H, W) uint8 class indices as a palette PNG whose indices are the class ids.

    A text chunk names the classes, so that the file keeps its meaning outside its output directory.
    """
    ids_by_index = np.full(256, IGNORE_INDEX, np.uint8)
    ids_by_index[: len(classes)] = classes.ids
    palette = np.zeros((PALETTE_SIZE, 3), np.uint8)
    palette[classes.ids] = classes.palette
    image = Image.fromarray(cv2.LUT(label, ids_by_index))
    image.putpalette(palette.tobytes())
    text_chunks = PngInfo()
    stored_classes = {"names": classes.names, "ids": classes.ids, "palette": classes.palette}
    text_chunks.add_text(CLASSES_CHUNK_KEY, json.dumps(stored_classes, default=int))
    with write_atomically(path) as temporary_path:
        image.save(temporary_path, "PNG", compress_level=3, pnginfo=text_chunks)
