"""Lookup tables from the ids and colours of a mask file to class indices."""

from collections.abc import Mapping
from functools import cached_property

import cv2
import numpy as np

from .class_colours import Colour
from .classes import MAX_CLASSES

UNKNOWN_INDEX = MAX_CLASSES  # the class index of a value that belongs to no class


def pack_colours(colours: np.ndarray) -> np.ndarray:
    """Return one 24-bit integer for each colour of an (N, 3) or (H, W, 3) uint8 array."""
    rgba = cv2.cvtColor(colours.reshape(-1, colours.shape[-2], 3), cv2.COLOR_RGB2RGBA)
    return (rgba.view("<i4") & 0xFFFFFF).reshape(colours.shape[:-1])


def unpack_colours(packed_colours: np.ndarray) -> np.ndarray:
    """Invert `pack_colours`."""
    return np.stack([packed_colours >> shift & 0xFF for shift in (0, 8, 16)], -1).astype(np.uint8)


def is_grey(colours: np.ndarray) -> bool:
    """Return whether the three channels of a (..., 3) array are equal."""
    red = colours[..., 0]
    return np.array_equal(red, colours[..., 1]) and np.array_equal(red, colours[..., 2])


class ColourTable:
    """A mapping from colours to class indices.

    Attributes:
        colours: (K, 3) uint8 RGB colours.
        class_indices: (K,) uint8 class index of each colour.
    """

    def __init__(self, indices_by_colour: Mapping[Colour, int]) -> None:
        self.indices_by_colour = dict(indices_by_colour)
        self.colours = np.array(list(indices_by_colour), np.uint8).reshape(-1, 3)
        self.class_indices = np.array(list(indices_by_colour.values()), np.uint8)

    def __len__(self) -> int:
        return len(self.colours)

    @cached_property
    def _dense_table(self) -> np.ndarray:
        table = np.full(2**24, UNKNOWN_INDEX, np.uint8)
        table[pack_colours(self.colours)] = self.class_indices
        return table

    def map_image(self, rgb: np.ndarray) -> np.ndarray:
        """Return the (H, W) class indices of an (H, W, 3) uint8 image, `UNKNOWN_INDEX` where it has none."""
        if not len(self):
            return np.full(rgb.shape[:2], UNKNOWN_INDEX, np.uint8)
        return self._dense_table[pack_colours(rgb)]

    def map_palette(self, palette: np.ndarray) -> np.ndarray:
        """Return the (N,) class indices of an (N, 3) palette, without building the 16 MB table."""
        colours = map(tuple, palette.tolist())
        return np.array([self.indices_by_colour.get(colour, UNKNOWN_INDEX) for colour in colours], np.uint8)
