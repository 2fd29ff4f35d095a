"""The preview of `dalab check`: frames with their labels drawn over them, and a legend."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from ..io.classes import ClassSet
from ..io.images import open_image, rescale_image, resize_image
from ..io.masks import build_colour_table
from ..utils.errors import InputError
from ..utils.files import write_atomically
from .grids import TILE_SIZE, draw_image_grid

PREVIEW_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
PREVIEW_COMMENT = "dalab check preview"  # marks a file that a later preview may replace
LEGEND_ENTRY_WIDTH = 160
LEGEND_ENTRY_HEIGHT = 18
MAX_LEGEND_NAME_LENGTH = 22


def check_preview_path(path: Path) -> None:
    """Raise `InputError` unless `path` is a PNG or JPEG name that is free or holds an earlier preview."""
    if path.suffix.lower() not in PREVIEW_FORMATS:
        raise InputError(f"`preview` must end in .png or .jpg, but is {path}.")
    if path.exists():
        with open_image(path) as image:
            is_preview = image.info.get("comment") in (PREVIEW_COMMENT, PREVIEW_COMMENT.encode())
        if not is_preview:
            raise InputError(f"{path} exists and is no earlier preview. Choose another `preview`.")


def draw_legend(classes: ClassSet, width: int) -> np.ndarray:
    """Return an RGB image, `width` pixels wide, with the colour and name of each class and of ignore."""
    entries = [*zip(classes.names, classes.palette, strict=True), ("(ignored)", (0, 0, 0))]
    column_count = max(1, width // LEGEND_ENTRY_WIDTH)
    row_count = -(-len(entries) // column_count)
    legend = Image.new("RGB", (width, row_count * LEGEND_ENTRY_HEIGHT + 8), "white")
    draw = ImageDraw.Draw(legend)
    for index, (name, colour) in enumerate(entries):
        row, column = divmod(index, column_count)
        left = column * LEGEND_ENTRY_WIDTH + 4
        top = row * LEGEND_ENTRY_HEIGHT + 6
        draw.rectangle((left, top, left + 12, top + 12), fill=colour, outline="black")
        draw.text((left + 18, top), name[:MAX_LEGEND_NAME_LENGTH], "black")
    return np.asarray(legend)


def write_preview(
    path: Path, samples: Sequence[tuple[str, np.ndarray, np.ndarray | None]], classes: ClassSet
) -> None:
    """Write a row for each sample, which is a name, an RGB image and its class indices or None."""
    rows = []
    for name, image, label in samples:
        tile = rescale_image(image, TILE_SIZE)
        row = {name: tile}
        if label is not None:
            colours = build_colour_table(classes)[resize_image(label, tile.shape[1], tile.shape[0])]
            row.update(overlay=cv2.addWeighted(tile, 0.5, colours, 0.5, 0), label=colours)
        rows.append(row)
    grid = draw_image_grid(rows)
    preview = Image.fromarray(np.vstack([draw_legend(classes, grid.shape[1]), grid]))
    png_text = PngImagePlugin.PngInfo()
    png_text.add_text("comment", PREVIEW_COMMENT)
    with write_atomically(path) as temporary_path:
        image_format = PREVIEW_FORMATS[path.suffix.lower()]
        preview.save(temporary_path, image_format, pnginfo=png_text, comment=PREVIEW_COMMENT, quality=90)
