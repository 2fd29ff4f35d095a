"""Drawing the shapes of a frame into a label map."""

from collections.abc import Mapping

import numpy as np

from ...ops import IGNORE_INDEX
from ...utils.errors import InputError
from ..images import check_frame_size
from .geometry import MaskPatch, ShapeError
from .records import AnnotatedFrame


def rasterize_frame(
    frame: AnnotatedFrame, class_indices: Mapping[str, int], height: int, width: int, background_index: int
) -> np.ndarray:
    """Draw the shapes of `frame`. Polygons cover the same pixels as in pycocotools.

    Args:
        frame: The annotations of one image.
        class_indices: The value to draw for each class name of the annotation set; 255 is ignored.
        height: The actual height of the image.
        width: The actual width of the image.
        background_index: The value of pixels that no shape covers.

    Returns:
        A (height, width) uint8 array.

    Raises:
        InputError: If the annotations were made for an image of another size.
    """
    _check_image_size(frame, height, width)
    # Column-major, like the masks of polygons.
    label = np.full((height, width), background_index, np.uint8, order="F")
    try:
        shapes = frame.shapes
        if frame.is_ordered_by_area and len(shapes) > 1:
            # Masks are decoded twice so that only one is in memory at a time.
            shapes = sorted(
                shapes, key=lambda shape: -np.count_nonzero(shape.geometry.decode_mask(height, width).mask)
            )
        for geometry in frame.ignored_regions:
            _draw_patch(label, geometry.decode_mask(height, width), IGNORE_INDEX)
        for shape in shapes:
            class_index = IGNORE_INDEX if shape.class_name is None else class_indices[shape.class_name]
            _draw_patch(label, shape.geometry.decode_mask(height, width), class_index)
    except ShapeError as error:
        raise InputError(f"{frame.origin}: image '{frame.image_path}' has a {error}.") from error
    return np.ascontiguousarray(label)


def _check_image_size(frame: AnnotatedFrame, height: int, width: int) -> None:
    if min(height, width) < 1:
        raise InputError(f"{frame.origin}: image '{frame.image_path}' has the invalid size {width}x{height}.")
    check_frame_size(frame.origin, width, height)
    stated_width = frame.width or width
    stated_height = frame.height or height
    if (stated_width, stated_height) == (width, height):
        return
    if (stated_width, stated_height) == (height, width):
        advice = "The size is transposed: check whether the tool applied the image's EXIF orientation."
    else:
        advice = "Use the images at the size at which they were annotated."
    raise InputError(
        f"{frame.origin} states the size {stated_width}x{stated_height} for image '{frame.image_path}', "
        f"but the image is {width}x{height}. {advice}"
    )


def _draw_patch(label: np.ndarray, patch: MaskPatch, class_index: int) -> None:
    """Set the pixels of `patch` that are inside `label`."""
    mask = patch.mask[max(-patch.top, 0) :, max(-patch.left, 0) :]
    window = label[max(patch.top, 0) :, max(patch.left, 0) :][: mask.shape[0], : mask.shape[1]]
    np.copyto(window, np.uint8(class_index), where=mask[: window.shape[0], : window.shape[1]])
