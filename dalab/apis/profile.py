"""`dalab profile`."""

import math
from collections.abc import Sequence
from pathlib import Path

from ..deployment.profiling import Profile, profile_config, profile_stored_model
from ..inference.onnx_model import is_onnx_path
from ..io.images import MAX_PIXELS
from ..utils.errors import InputError

MIN_FRAME_SIDE = 32


def profile(model: str | Path, size: Sequence[int] | None = None, runtime: str | None = None) -> Profile:
    """Measure a model's parameter count, FLOPs, latency and peak memory on this machine.

    Args:
        model: A run directory, an ONNX file, a config, or the name of a shipped student, which gets 19
            classes.
        size: The frame's width and height; by default a stored model's scale, or else 1024x512.
        runtime: For an ONNX file: 'onnxruntime', 'openvino' or 'openvino-float32'; by default the fastest.

    Returns:
        The measurements, which `rich` prints as a table.
    """
    if size is not None and (len(size) != 2 or min(size) < MIN_FRAME_SIDE or math.prod(size) > MAX_PIXELS):
        raise InputError(
            f"`size` must be a width and a height of at least {MIN_FRAME_SIDE}, with up to {MAX_PIXELS:,} "
            f"pixels, not {size}."
        )
    if runtime and not is_onnx_path(model):
        raise InputError(f"`runtime` is '{runtime}', but only applies to ONNX files, and {model} is not one.")
    if is_onnx_path(model) or Path(model).is_dir():
        return profile_stored_model(model, size, runtime)
    return profile_config(model, size)
