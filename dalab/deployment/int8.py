"""Static post-training int8 quantisation with ONNX Runtime's tools."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.optional import import_optional
from .diagnostics import suppress_diagnostics

INTERMEDIATE_OP_TYPES = ("Relu", "Add", "MaxPool")  # quantised only where they follow a convolution


class _CalibrationReader:
    """Implements ONNX Runtime's `CalibrationDataReader` interface."""

    def __init__(self, calibration_inputs: Iterable[Mapping[str, np.ndarray]]) -> None:
        self.iterator = iter(calibration_inputs)

    def get_next(self) -> Mapping[str, np.ndarray] | None:
        return next(self.iterator, None)


def _select_nodes_to_quantise(model_proto: Any) -> list[str]:
    """Return the names of the convolutions and the nodes between them.

    A transformer's residual additions are excluded, since int8 cannot represent their outliers.
    """
    node_names = []
    quantised_tensors: set[str] = set()
    for node in model_proto.graph.node:
        has_quantised_input = not quantised_tensors.isdisjoint(node.input)
        if node.op_type == "Conv" or (node.op_type in INTERMEDIATE_OP_TYPES and has_quantised_input):
            node_names.append(node.name)
            quantised_tensors.update(node.output)
    return node_names


def quantise_graph(model_proto: Any, calibration_inputs: Iterable[Mapping[str, np.ndarray]]) -> Any:
    """Return a copy of the `onnx.ModelProto` with int8 convolutions.

    Args:
        model_proto: The float32 model.
        calibration_inputs: Graph inputs by name, on which the activation ranges are measured.
    """
    quantization = import_optional("onnxruntime.quantization")
    onnx = import_optional("onnx")
    with tempfile.TemporaryDirectory() as directory, suppress_diagnostics():
        float_path = Path(directory, "float.onnx")
        int8_path = Path(directory, "int8.onnx")
        onnx.save(model_proto, float_path)
        quantization.quantize_static(
            float_path,
            int8_path,
            _CalibrationReader(calibration_inputs),
            op_types_to_quantize=["Conv", *INTERMEDIATE_OP_TYPES],
            nodes_to_quantize=_select_nodes_to_quantise(model_proto),
            per_channel=True,
            reduce_range=True,  # 7-bit weights: on a CPU without VNNI, sums of 8-bit products saturate
            activation_type=quantization.QuantType.QUInt8,
        )
        return onnx.load(int8_path)
