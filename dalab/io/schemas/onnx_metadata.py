"""Schema of the JSON under the metadata key `dalab` of an exported ONNX file."""

from typing import Any

from .base import VersionedSchema


class OnnxMetadata(VersionedSchema):
    """What inference needs besides the graph.

    Attributes:
        classes: `ClassSet.to_json()` of the model.
        scale: The long and short side that images are rescaled to fit, or None to keep their size.
        align_corners: The interpolation convention for upsampling the logits.
        bfloat16: Whether bfloat16 inference passed the parity check, and so may be the default.
        model_hash: The SHA-256 of the run's weights file. Files of release 0.1.0 have none.
    """

    classes: dict[str, Any]
    scale: list[Any] | None  # `check_scale` validates the sides
    align_corners: bool
    bfloat16: bool
    model_hash: str | None = None
