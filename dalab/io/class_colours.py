"""Display colours for classes that declare none."""

from collections.abc import Sequence

import cv2
import numpy as np

Colour = tuple[int, int, int]

BLACK = (0, 0, 0)  # the display colour of ignored pixels
_CHANNEL_VALUES = np.arange(0, 256, 17)
_MIN_LIGHTNESS = 30  # darker colours are hard to see in an overlay


def _convert_to_lab(colours: np.ndarray) -> np.ndarray:
    """Convert (N, 3) sRGB values to CIELAB, rounded so that ties break alike on every platform."""
    return cv2.cvtColor(colours[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0].round()


def complete_palette(colours: Sequence[Colour | None]) -> list[Colour]:
    """Fill the gaps of a palette by farthest-point sampling in CIELAB.

    Args:
        colours: The fixed colour of each class, or None where one is to be generated.

    Returns:
        A colour for each class. Each generated one is as far as possible from black, from the fixed
        colours and from those generated before it. The result is deterministic.
    """
    fixed_colours = [colour for colour in colours if colour is not None]
    if len(fixed_colours) == len(colours):
        return fixed_colours
    candidates = np.stack(np.meshgrid(*[_CHANNEL_VALUES] * 3, indexing="ij"), axis=-1).reshape(-1, 3)
    is_chromatic = np.ptp(candidates, axis=1) > 0  # a grey palette entry could be mistaken for an id
    candidates = candidates[is_chromatic & (_convert_to_lab(candidates)[:, 0] >= _MIN_LIGHTNESS)]
    candidates_lab = _convert_to_lab(candidates)
    fixed_lab = _convert_to_lab(np.array([BLACK, *fixed_colours]))
    min_distances = np.square(candidates_lab[:, None] - fixed_lab).sum(axis=2).min(axis=1)

    palette = []
    for colour in colours:
        if colour is None:
            index = min_distances.argmax()
            distances = np.square(candidates_lab - candidates_lab[index]).sum(axis=1)
            min_distances = np.minimum(min_distances, distances)
            red, green, blue = candidates[index].tolist()
            colour = (red, green, blue)
        palette.append(colour)
    return palette
