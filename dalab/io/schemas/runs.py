"""Schemas of the JSON in a run directory."""

from typing import Any

from pydantic import Field

from .base import Schema, VersionedSchema


class RunDescription(VersionedSchema):
    """`run.json`.

    Attributes:
        classes: The result of `ClassSet.to_json`.
        config: The serialised config, which is untrusted.
        content_hashes: The content hash of each input, by a key such as 'streams.source'. It is empty in
            runs of dalab 0.1.0.
    """

    classes: dict[str, Any]
    config: dict[str, Any]
    content_hashes: dict[str, str] = Field(default_factory=dict)


class UsageRecord(Schema):
    """`usage.json`: the cost of a run, summed over all its starts."""

    steps: int
    seconds: float
    peak_bytes: int
    hardware: str


class TensorMetadata(VersionedSchema):
    """The `dalab` entry in the header of a safetensors file.

    Attributes:
        class_names: The class of each output channel.
        predictor_prefix: In a training checkpoint, the key prefix of the segmentor that predicts.
        scaler_state: In a float16 training checkpoint, the state dict of the gradient scaler.
    """

    class_names: list[str] | None = Field(None, alias="classes")
    predictor_prefix: str = Field("", alias="predictor")
    scaler_state: dict[str, Any] | None = Field(None, alias="scaler")
