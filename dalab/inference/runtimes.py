"""The inference runtimes for ONNX graphs: ONNX Runtime and OpenVINO."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from ..utils.device import has_cpu_bfloat16
from ..utils.optional import import_optional

Session = Callable[[Mapping[str, np.ndarray]], np.ndarray]  # maps the named inputs to the first output
InputShapes = tuple[tuple[str, tuple[int, ...]], ...]  # the name and shape of each input
OPENVINO_CONVERTER_MODULE = "openvino.tools.ovc"


def _create_onnxruntime_session(serialized_graph: bytes) -> Session:
    onnxruntime = import_optional("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # fatal errors only
    options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores next
    preferred_providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    providers = [name for name in preferred_providers if name in onnxruntime.get_available_providers()]
    session = onnxruntime.InferenceSession(serialized_graph, options, providers)
    return lambda inputs: session.run(None, inputs)[0]


@cache
def _get_openvino_core() -> Any:
    """Return the process's OpenVINO `Core`.

    It is never released: its CPU plugin owns the alternate signal stack, so any later signal would crash.
    """
    # Importing the model converter sends telemetry, and inference does not need it, so block that import.
    is_converter_blocked = OPENVINO_CONVERTER_MODULE not in sys.modules
    sys.modules.setdefault(OPENVINO_CONVERTER_MODULE, None)  # type: ignore[arg-type]
    try:
        return import_optional("openvino").Core()
    finally:
        if is_converter_blocked:
            del sys.modules[OPENVINO_CONVERTER_MODULE]


class _OpenVinoSession:
    """Compiles a static-shape model for the first input shape, and a dynamic-shape model for all others.

    Static shapes can save a third of the latency, but compiling for every shape would cost more than that.
    """

    def __init__(self, serialized_graph: bytes, allow_bfloat16: bool) -> None:
        self.serialized_graph = serialized_graph
        self.core = _get_openvino_core()
        self.options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": "bf16" if allow_bfloat16 and has_cpu_bfloat16() else "f32",
        }
        self.requests: dict[InputShapes | None, Any] = {}  # the key None is for dynamic shapes

    def _create_request(self, static_shapes: InputShapes | None) -> Any:
        model = self.core.read_model(self.serialized_graph)
        if static_shapes:
            model.reshape({name: list(shape) for name, shape in static_shapes})
        return self.core.compile_model(model, "CPU", self.options).create_infer_request()

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        shapes = tuple((name, array.shape) for name, array in inputs.items())
        static_shapes = shapes if not self.requests or shapes in self.requests else None
        if static_shapes not in self.requests:
            self.requests[static_shapes] = self._create_request(static_shapes)
        return self.requests[static_shapes].infer(dict(inputs))[0]


@dataclass(frozen=True)
class Runtime:
    """A value of the `runtime` parameter.

    Attributes:
        package: The Python package that it needs.
        create_session: Builds a session from a serialised ONNX model.
        is_float32: False if it computes in bfloat16 on CPUs that support it.
    """

    package: str
    create_session: Callable[[bytes], Session]
    is_float32: bool = True


RUNTIMES = {
    "onnxruntime": Runtime("onnxruntime", _create_onnxruntime_session),
    "openvino": Runtime("openvino", partial(_OpenVinoSession, allow_bfloat16=True), is_float32=False),
    "openvino-float32": Runtime("openvino", partial(_OpenVinoSession, allow_bfloat16=False)),
}


def list_installed_runtimes() -> list[str]:
    """Return the names in `RUNTIMES` whose package is installed."""
    return [name for name, runtime in RUNTIMES.items() if find_spec(runtime.package)]


def get_default_runtime(allow_bfloat16: bool) -> str:
    """Return the name of the fastest installed runtime: ONNX Runtime on a GPU, and OpenVINO on a CPU."""
    providers = import_optional("onnxruntime").get_available_providers() if find_spec("onnxruntime") else []
    if "CUDAExecutionProvider" in providers or not find_spec("openvino"):
        return "onnxruntime"
    return "openvino" if allow_bfloat16 else "openvino-float32"
