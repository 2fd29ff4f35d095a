"""Masks whose colours are inexact: anti-aliased edges and lossy compression.

A pixel that mixes the colours of several classes is undecidable. A region or line of a colour that no
class has is an error in the class set, and must not be mistaken for such a mixture.
"""

import cv2
import numpy as np

from .mask_values import UNKNOWN_INDEX, ColourTable, is_grey, pack_colours, unpack_colours

BLEND_WINDOW_SIZE = 15  # of the neighbourhood whose class colours an anti-aliased pixel mixes
MAX_OVERSHOOT = 0.25  # of bicubic and Lanczos resampling, as a fraction of the edge's contrast
BLEND_TOLERANCE = 5  # RGB distance from an exact mixture of two colours
MIN_REGION_SIZE = 5  # the side of a square of one colour that is too large for an edge
MIN_LINE_PIXEL_COUNT = 24  # pixels of exactly one colour that are too many to be a chance mixture
MAX_JUNCTION_COLOUR_FRACTION = 0.1  # of all blended pixels, for one mixture of three or more colours

LOSSY_TOLERANCE = 48  # RGB distance from a class colour, next to an edge
LOSSY_FLAT_TOLERANCE = 12  # the same, inside a uniform region
LOSSY_FLAT_WINDOW_SIZE = 9  # larger than a JPEG block, which compression may flatten to a mixture
MIN_LOSSY_REGION_PIXEL_COUNT = 16
MAX_LOSSY_UNDECIDABLE_FRACTION = 0.5


def _build_kernel(size: int) -> np.ndarray:
    return np.ones((size, size), np.uint8)


def _dilate_mask(mask: np.ndarray, size: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _build_kernel(size)).view(bool)


def _find_flat_pixels(values: np.ndarray, size: int, tolerance: int = 0) -> np.ndarray:
    """Return the (H, W) mask of pixels whose `size` x `size` window varies by at most `tolerance`."""
    ranges = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, _build_kernel(size))
    if ranges.ndim == 3:
        ranges = np.maximum.reduce(cv2.split(ranges))
    return ranges <= tolerance


def _find_solid_pixels(label: np.ndarray) -> np.ndarray:
    """Return the (H, W) mask of pixels that lie in a 3x3 square of one class."""
    return _dilate_mask(_find_flat_pixels(label, 3), 3)


def _lies_between_neighbours(rgb: np.ndarray, query_mask: np.ndarray, source_mask: np.ndarray) -> np.ndarray:
    """Return, for each pixel of `query_mask`, whether nearby `source_mask` colours bound its channels."""
    kernel = _build_kernel(BLEND_WINDOW_SIZE)
    source_values = source_mask.view(np.uint8)
    upper = cv2.dilate(cv2.bitwise_and(rgb, rgb, mask=source_values), kernel)[query_mask].astype(np.int16)
    inverted = cv2.dilate(cv2.bitwise_not(rgb, mask=source_values), kernel)[query_mask].astype(np.int16)
    lower = 255 - inverted
    margin = MAX_OVERSHOOT * (upper - lower) + 1
    colours = rgb[query_mask]
    return (upper > lower).any(1) & ((colours >= lower - margin) & (colours <= upper + margin)).all(1)


def _is_two_colour_blend(colours: np.ndarray, present_colours: np.ndarray, table: ColourTable) -> np.ndarray:
    """Return whether each of the (N, 3) `colours` mixes one of `present_colours` with one of `table`."""
    from scipy.spatial import KDTree

    weights = np.linspace(-MAX_OVERSHOOT, 1 + MAX_OVERSHOOT, 256)[:, None, None]
    blend_mask = np.zeros(len(colours), bool)
    for gamma in (1.0, 2.2):  # editors mix either the stored values or linear light
        ends = (table.colours / 255) ** gamma
        for start in (present_colours / 255) ** gamma:
            if blend_mask.all():
                return blend_mask
            blends = 255 * (start + weights * (ends - start)).clip(0, 1) ** (1 / gamma)
            distances, _ = KDTree(blends.reshape(-1, 3)).query(colours)
            blend_mask |= distances <= BLEND_TOLERANCE
    return blend_mask


def find_antialiased_pixels(
    rgb: np.ndarray, label: np.ndarray, table: ColourTable, transparent_mask: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Separate the pixels that anti-aliasing has blended from those of an unlisted colour.

    Args:
        rgb: (H, W, 3) uint8 colours.
        label: (H, W) class indices by exact colour, with at least one `UNKNOWN_INDEX`.
        table: The class colours.
        transparent_mask: (H, W) bool, the pixels whose colour is hidden.

    Returns:
        Two (H, W) bool masks: the undecidable pixels, and the pixels that anti-aliasing does not
        explain. The first is only meaningful if the second is empty.
    """
    unknown_mask = label == UNKNOWN_INDEX
    region_mask = unknown_mask & _find_flat_pixels(rgb, MIN_REGION_SIZE)
    known_mask = ~unknown_mask
    if transparent_mask is not None:
        known_mask &= ~transparent_mask
    between_mask = _lies_between_neighbours(rgb, unknown_mask, known_mask)
    # A minority of blends has no pure neighbour, where an object is thinner than a pixel.
    if between_mask.mean() < 0.5:
        return unknown_mask, unknown_mask

    packed_colours = pack_colours(rgb)
    colours, colour_indices, counts = np.unique(
        packed_colours[unknown_mask], return_inverse=True, return_counts=True
    )
    isolated_counts = np.bincount(colour_indices[~between_mask], minlength=len(colours))
    is_frequent = counts > MAX_JUNCTION_COLOUR_FRACTION * counts.sum()
    suspect_colours = colours[is_frequent | (isolated_counts >= MIN_LINE_PIXEL_COUNT)]
    present_colours = table.colours[np.isin(table.class_indices, np.unique(label))]
    blend_mask = _is_two_colour_blend(unpack_colours(suspect_colours), present_colours, table)
    unlisted_colours = np.union1d(suspect_colours[~blend_mask], packed_colours[region_mask])
    unlisted_mask = unknown_mask & np.isin(packed_colours, unlisted_colours)

    # A blend can equal a third class's colour: in VOC, half of (128, 0, 0) is the class (64, 0, 0).
    solid_mask = known_mask & _find_solid_pixels(label)
    coincidence_mask = known_mask & ~solid_mask & _dilate_mask(unknown_mask, 3)
    coincidence_mask[coincidence_mask] = _lies_between_neighbours(rgb, coincidence_mask.copy(), solid_mask)
    return unknown_mask | coincidence_mask, unlisted_mask


def _has_several_levels_per_colour(levels: np.ndarray, colour_indices: np.ndarray) -> bool:
    """Return whether uniform regions of distinct grey `levels` share a nearest colour, as close ids do."""
    counts = np.bincount(levels, minlength=256)
    large_region_mask = counts >= max(MIN_LOSSY_REGION_PIXEL_COUNT, 0.02 * len(levels))
    return len(np.unique(colour_indices[large_region_mask[levels]])) < large_region_mask.sum()


def match_lossy_colours(rgb: np.ndarray, table: ColourTable, is_binary: bool) -> np.ndarray | None:
    """Assign each pixel of a lossily compressed mask to the nearest class colour.

    Args:
        rgb: (H, W, 3) uint8 colours.
        table: The class colours.
        is_binary: Whether `table` is black and white, so that a threshold decides every pixel.

    Returns:
        (H, W) uint8 class indices with `UNKNOWN_INDEX` for undecidable pixels, or None if the mask was
        not drawn in the colours of `table`.
    """
    from scipy.spatial import KDTree

    colours, inverse = np.unique(pack_colours(rgb), return_inverse=True)
    inverse = inverse.reshape(rgb.shape[:2])
    distances, neighbours = KDTree(table.colours).query(unpack_colours(colours), k=2)
    nearest = neighbours[:, 0]
    if len(colours) > 1 and not table.colours[np.unique(nearest)].any():
        return None  # small ids, all of which are nearest to black

    flat_mask = _find_flat_pixels(rgb, LOSSY_FLAT_WINDOW_SIZE, tolerance=4)
    flat_inverse = inverse[flat_mask]
    unlisted_count = np.count_nonzero(distances[flat_inverse, 0] > LOSSY_FLAT_TOLERANCE)
    if unlisted_count >= min(MIN_LOSSY_REGION_PIXEL_COUNT, inverse.size):
        return None
    if is_grey(rgb):
        constant_mask = _find_flat_pixels(rgb, LOSSY_FLAT_WINDOW_SIZE)
        if _has_several_levels_per_colour(rgb[constant_mask, 0], nearest[inverse[constant_mask]]):
            return None

    close_mask = (distances[:, 0] <= np.minimum(LOSSY_TOLERANCE, distances[:, 1] / 2))[inverse]
    if 1 - close_mask.mean() > MAX_LOSSY_UNDECIDABLE_FRACTION:
        return None
    label = table.class_indices[nearest][inverse]
    if not is_binary:
        label[~close_mask] = UNKNOWN_INDEX
        # Along an edge, the mixture of two colours can be close to a third.
        label[~_find_solid_pixels(label)] = UNKNOWN_INDEX
    return label
