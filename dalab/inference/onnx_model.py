"""Loading an exported ONNX file, and inference with it.

The graph's input is `image`, (1, H, W, 3) uint8 RGB, plus `depth` for an RGB-D model. Its outputs are
`labels`, (1, H, W) uint8 class ids, and `logits`. The metadata key `class_names` holds a JSON list, and
`dalab` an `OnnxMetadata`.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..io.classes import ClassSet
from ..io.images import check_scale, resize_image
from ..io.schemas.base import parse_json
from ..io.schemas.onnx_metadata import OnnxMetadata
from ..ops.depth import unpack_depth
from ..utils.errors import InputError, check_choice
from ..utils.optional import import_optional
from .predictor import BasePredictor
from .runtimes import RUNTIMES, get_default_runtime

METADATA_KEY = "dalab"
MAX_ONNX_BYTES = 2 * 10**9  # protobuf's limit
MAX_ASPECT_RATIO_CHANGE = 1.1  # when an image is resized to a graph's fixed input size


class InputShapeError(InputError):
    """An image's aspect ratio differs too much from that of a graph's fixed input size."""


def is_onnx_path(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def write_onnx_metadata(model_proto: Any, metadata: OnnxMetadata) -> None:
    """Store `metadata` in `model_proto`, and remove the exporter's, which has each layer's source path."""
    graph = model_proto.graph
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        element.ClearField("metadata_props")
        element.ClearField("doc_string")
    properties = {
        "class_names": json.dumps(metadata.classes["names"]),
        METADATA_KEY: json.dumps(metadata.model_dump()),
    }
    import_optional("onnx.helper").set_model_props(model_proto, properties)


def build_onnx_inputs(
    image: np.ndarray, depth: np.ndarray | None, depth_planes: int
) -> dict[str, np.ndarray]:
    """Return a graph's inputs by name.

    Args:
        image: (H, W, 3) uint8 RGB.
        depth: The packed depth, or None to mark every pixel's depth as missing.
        depth_planes: The channel count of the graph's `depth` input, or 0 if it has none.
    """
    inputs = {"image": np.ascontiguousarray(image[None])}
    if depth_planes and depth is None:
        inputs["depth"] = np.zeros((1, depth_planes, *image.shape[:2]), np.float32)
    elif depth_planes:
        inputs["depth"] = unpack_depth(torch.tensor(depth)[None]).contiguous().numpy()
    return inputs


class OnnxModel:
    """A file written by `dalab export`.

    Attributes:
        model_proto: The `onnx.ModelProto`.
        scale: The long and short side that images are rescaled to fit, or None.
        size: The (height, width) of a graph with a fixed input size, or None if the size is dynamic.
        depth_planes: The channel count of the `depth` input, or 0 for an RGB model.

    Raises:
        InputError: If `path` cannot be read, or was written by another program.
    """

    def __init__(self, path: Path) -> None:
        onnx = import_optional("onnx")
        self.path = path
        try:
            if path.stat().st_size > MAX_ONNX_BYTES:
                raise InputError(f"it is larger than the {MAX_ONNX_BYTES // 10**9} GB allowed.")
            self.model_proto = onnx.load(path, format="protobuf")
            properties = {entry.key: entry.value for entry in self.model_proto.metadata_props}
            if METADATA_KEY not in properties:
                raise InputError("it was not written by `dalab export`.")
            self.metadata = parse_json(properties[METADATA_KEY], OnnxMetadata, "its metadata")
            self.classes = ClassSet(**self.metadata.classes)
            self.scale = check_scale(self.metadata.scale)
            input_shapes = {  # a dynamic dimension is 0
                graph_input.name: [
                    dimension.dim_value for dimension in graph_input.type.tensor_type.shape.dim
                ]
                for graph_input in self.model_proto.graph.input
            }
            self.size = tuple(input_shapes["image"][1:3]) if all(input_shapes["image"]) else None
            self.depth_planes = input_shapes["depth"][1] if "depth" in input_shapes else 0
        except Exception as error:  # protobuf's and ONNX's exceptions have no common base class
            raise InputError(f"Cannot read {path}: {error}") from error

    @cached_property
    def serialized_logits_graph(self) -> bytes:
        """The subgraph that ends at `logits`. dalab's upsampling is faster, and gives any output size."""
        input_names = [graph_input.name for graph_input in self.model_proto.graph.input]
        extractor = import_optional("onnx.utils").Extractor(self.model_proto)
        return extractor.extract_model(input_names, ["logits"]).SerializeToString()

    def build_predictor(self, runtime: str | None = None) -> "OnnxPredictor":
        """Build a predictor on `runtime`, a key of `RUNTIMES`; by default the fastest that is installed."""
        return OnnxPredictor(self, runtime or get_default_runtime(self.metadata.bfloat16))


class OnnxPredictor(BasePredictor):
    """Runs `model` on `runtime`, a key of `RUNTIMES`."""

    def __init__(self, model: OnnxModel, runtime: str) -> None:
        self.model = model
        self.runtime = runtime
        self.align_corners = model.metadata.align_corners
        self.supports_dynamic_size = model.size is None
        create_session = check_choice(RUNTIMES, runtime, "runtime").create_session
        with self._translate_runtime_errors():
            self.session = create_session(model.serialized_logits_graph)

    @contextmanager
    def _translate_runtime_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # the runtimes' exceptions have no common base class
            raise InputError(f"{self.runtime} cannot run {self.model.path}: {error}") from error

    def predict_logits(self, image: np.ndarray, depth: np.ndarray | None = None) -> Tensor:
        if self.model.size:
            height, width = self.model.size
            aspect_ratio_change = image.shape[1] / image.shape[0] * height / width
            if not 1 / MAX_ASPECT_RATIO_CHANGE <= aspect_ratio_change <= MAX_ASPECT_RATIO_CHANGE:
                raise InputShapeError(
                    f"{self.model.path} takes frames with the aspect ratio of {width}x{height}, "
                    f"not {image.shape[1]}x{image.shape[0]}. Export the model again on such frames."
                )
            image = resize_image(image, width, height)
            if depth is not None:
                depth = resize_image(depth, width, height)
        with self._translate_runtime_errors():
            return torch.from_numpy(self.session(build_onnx_inputs(image, depth, self.model.depth_planes)))
