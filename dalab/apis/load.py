"""`dalab.load`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..inference.loading import StoredModel
from ..inference.model import Model
from ..utils.errors import InputError


def load(
    run: str | Path,
    scale: Sequence[int] | None = None,
    runtime: str | None = None,
    schedule: str | None = None,
    **options: Any,
) -> Model:
    """Load an RGB model for inference on images in memory.

    Args:
        run: A run directory or an exported ONNX file.
        scale: The long and short side that images are rescaled to fit; by default the run's.
        runtime: For an ONNX file: 'onnxruntime', 'openvino' or 'openvino-float32'; by default the fastest.
        schedule: A keyframe schedule for video, such as 'score-flow'.
        options: The schedule's `every`, `threshold` and `update`, as for `dalab.predict`.

    Returns:
        A model whose `predict` maps an image to (H, W) uint8 class ids.
    """
    stored_model = StoredModel(run, scale)
    if stored_model.takes_depth:
        raise InputError(f"The model of {run} takes depth. Use `dalab.predict` with `depth`.")
    return Model(stored_model, stored_model.build_video_predictor(runtime, schedule, **options))
