"""Refusing labels that decode without error, but cannot be what the user meant."""

import warnings

import numpy as np

from ..utils.errors import InputError


def is_binary_encoded(pixel_counts: np.ndarray) -> bool:
    """Return whether labels of two classes hold only the first class and 255.

    Args:
        pixel_counts: The pixels of each class, and then of ignore.
    """
    return len(pixel_counts) == 3 and bool(pixel_counts[2]) and not pixel_counts[1]


def check_label_distribution(pixel_counts: np.ndarray, origin: str, may_be_binary: bool = True) -> None:
    """Raise `InputError` if the labels of `origin` have no class pixel, or use 255 for the second class.

    Args:
        pixel_counts: The pixels of each class, and then of ignore.
        may_be_binary: The labels are masks that declare no classes, so 255 may not mean ignore.
    """
    if may_be_binary and is_binary_encoded(pixel_counts):
        raise InputError(
            f"The labels of {origin} hold only the first class and 255, which means ignore. "
            "If 255 is the second class, set `label_format` to 'binary'."
        )
    if not pixel_counts[:-1].any():
        raise InputError(f"The labels of {origin} hold no pixel of any class.")


def warn_of_undecidable_pixels(origin: object, pixel_count: int) -> None:
    warnings.warn(
        f"{origin}: {pixel_count} label pixel(s) are ignored, since they are transparent, or lie between the "
        "values of two classes from anti-aliasing or compression.",
        stacklevel=3,
    )
