"""Drawing images, labels and predictions as a grid of captioned tiles."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from ..io.classes import ClassSet
from ..io.images import rescale_image
from ..io.masks import build_colour_table
from ..ops.depth import NEAR_INVERSE_DEPTH

TILE_SIZE = (480, 320)  # tiles are rescaled to fit this long and short side
CAPTION_HEIGHT = 16
CAPTION_MARGIN = 2
COLUMN_GAP = 4


def draw_image_grid(rows: Sequence[Mapping[str, np.ndarray]], classes: ClassSet | None = None) -> np.ndarray:
    """Return a uint8 RGB image of captioned tiles.

    Args:
        rows: Each row's uint8 tiles by caption: (H, W, 3) RGB images, or (H, W) class indices.
        classes: Gives the colours of the class indices. Required if any tile is a label.
    """
    colour_table = build_colour_table(classes) if classes else np.empty(0)
    rows = [{caption: rescale_image(tile, TILE_SIZE) for caption, tile in row.items()} for row in rows]
    tile_height, tile_width = np.max([tile.shape[:2] for row in rows for tile in row.values()], 0)
    cell_height = tile_height + CAPTION_HEIGHT
    cell_width = tile_width + COLUMN_GAP
    grid = Image.new("RGB", (cell_width * max(map(len, rows)), cell_height * len(rows)), "white")
    for row_index, row in enumerate(rows):
        for column_index, (caption, tile) in enumerate(row.items()):
            left = column_index * cell_width
            top = row_index * cell_height
            ImageDraw.Draw(grid).text((left + CAPTION_MARGIN, top + CAPTION_MARGIN), caption, "black")
            pixels = tile if tile.ndim == 3 else colour_table[tile]
            grid.paste(Image.fromarray(pixels), (left, top + CAPTION_HEIGHT))
    return np.asarray(grid)


def colourise_depth(inverse_depth: np.ndarray) -> np.ndarray:
    """Map (H, W) inverse depth to (H, W, 3) uint8 RGB: blue is far, red is near and black is missing."""
    levels = np.nan_to_num(255 * np.sqrt(inverse_depth / NEAR_INVERSE_DEPTH)).clip(0, 255).astype(np.uint8)
    colours = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    colours[~np.isfinite(inverse_depth)] = 0
    return colours
