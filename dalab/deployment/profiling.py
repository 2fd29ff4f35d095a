"""Measuring a model's parameter count, FLOPs, latency and peak memory on one frame."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from rich import box
from rich.table import Column, Table
from rich.text import Text
from torch.utils._python_dispatch import TorchDispatchMode

from ..evaluation.output_files import write_json_output
from ..inference.loading import StoredModel, build_predictor
from ..inference.onnx_model import OnnxPredictor
from ..inference.predictor import BasePredictor, Predictor
from ..io.class_loading import load_classes
from ..io.schemas.scores import ProfileRecord
from ..runs.config import load_student_config
from ..utils.device import describe_hardware, get_peak_memory
from ..utils.errors import InputError
from ..utils.timing import measure_median_time

TIMED_SECONDS = 1.0
DEFAULT_FRAME_SIZE = (1024, 512)  # width and height
DEFAULT_CLASS_COUNT = 19


@dataclass(frozen=True)
class Profile:
    """The result of `dalab.profile`. `rich` prints it as a table.

    Attributes:
        name: The model's path or name.
        size: The (width, height) of the network's input.
        runs_on: The hardware and precision, or the runtime of an ONNX file.
        parameters: The parameter count, without auxiliary heads.
        flops: See `count_flops`. None for an ONNX file.
        milliseconds: The median latency from an image in memory to its labels.
        peak_bytes: The peak memory of a model's tensors or, for an ONNX file, of the whole process.
    """

    name: str
    size: tuple[int, int]
    runs_on: str
    parameters: int
    flops: int | None
    milliseconds: float
    peak_bytes: int

    def __rich__(self) -> Table:
        table = Table("", Column(Text(self.name)), box=box.SIMPLE_HEAD)
        table.add_row("frame", f"{self.size[0]}x{self.size[1]}")
        table.add_row("runs on", self.runs_on)
        table.add_row("parameters", f"{self.parameters / 1e6:.2f} M")
        table.add_row("FLOPs", "-" if self.flops is None else f"{self.flops / 1e9:.1f} G")
        table.add_row("latency", f"{self.milliseconds:.1f} ms")
        memory_title = "peak memory of the process" if self.flops is None else "peak memory"
        table.add_row(memory_title, f"{self.peak_bytes / 1e6:.0f} MB")
        return table

    def write_json(self, path: str | Path) -> None:
        """Write the attributes to `path`, unless it holds something other than dalab's results."""
        write_json_output(path, ProfileRecord(**asdict(self)).model_dump())


def count_parameters(predictor: Predictor) -> int:
    """Return the parameter count without the auxiliary heads, which are used only in training."""
    parameters = predictor.segmentor.named_parameters()
    return sum(parameter.numel() for name, parameter in parameters if not name.startswith("auxiliary_head."))


def count_flops(predictor: Predictor, image: np.ndarray) -> int:
    """Return the FLOPs of convolutions, matrix products and attention. A multiply-add counts as two."""
    from torch.nn.attention import SDPBackend, sdpa_kernel  # not in torch 2.1
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        predictor.predict_logits(image)
    return counter.get_total_flops()


class _PeakMemoryMode(TorchDispatchMode):
    """Tracks the peak total size of the operator outputs that are still referenced."""

    def __init__(self) -> None:
        super().__init__()
        self.live_storages: WeakSet[Any] = WeakSet()
        self.peak_bytes = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for output in result if isinstance(result, tuple | list) else [result]:
            if isinstance(output, torch.Tensor):
                self.live_storages.add(output.untyped_storage())
        self.peak_bytes = max(self.peak_bytes, sum(storage.nbytes() for storage in self.live_storages))
        return result


def measure_peak_tensor_bytes(predictor: Predictor, image: np.ndarray) -> int:
    """Return the peak memory of the weights and activations on `image`, without kernel workspaces."""
    with _PeakMemoryMode() as mode:
        mode.live_storages.update(weight.untyped_storage() for weight in predictor.segmentor.parameters())
        predictor(image, image.shape[:2]).cpu()
    return mode.peak_bytes


def _create_random_image(size: Sequence[int]) -> np.ndarray:
    width, height = size
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


def _measure_latency_milliseconds(name: str, predictor: BasePredictor, image: np.ndarray) -> float:
    height, width = image.shape[:2]
    try:
        seconds = measure_median_time(
            lambda: predictor(image, (height, width)).cpu(), warmup_call_count=2, min_seconds=TIMED_SECONDS
        )
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"{name} cannot take a frame of `size` {width}x{height}: {error}") from error
    return 1000 * seconds


def _profile_pytorch_predictor(name: str, predictor: Predictor, size: Sequence[int]) -> Profile:
    image = _create_random_image(size)
    milliseconds = _measure_latency_milliseconds(name, predictor, image)
    return Profile(
        name=name,
        size=(size[0], size[1]),
        runs_on=f"{describe_hardware()}, {str(predictor.dtype).removeprefix('torch.')}",
        parameters=count_parameters(predictor),
        flops=count_flops(predictor, image),
        milliseconds=milliseconds,
        peak_bytes=measure_peak_tensor_bytes(predictor, image),
    )


def _profile_onnx_predictor(name: str, predictor: OnnxPredictor, size: Sequence[int] | None) -> Profile:
    model = predictor.model
    fixed_size = model.size[::-1] if model.size else None
    size = size or fixed_size or model.scale or DEFAULT_FRAME_SIZE
    milliseconds = _measure_latency_milliseconds(name, predictor, _create_random_image(size))
    width, height = fixed_size or size
    return Profile(
        name=name,
        size=(width, height),
        runs_on=predictor.runtime,
        parameters=sum(math.prod(initializer.dims) for initializer in model.model_proto.graph.initializer),
        flops=None,
        milliseconds=milliseconds,
        peak_bytes=get_peak_memory(),
    )


def profile_stored_model(location: str | Path, size: Sequence[int] | None, runtime: str | None) -> Profile:
    """Profile a run directory or an ONNX file. The arguments are those of `dalab.profile`."""
    model = StoredModel(location)
    if model.exported:
        return _profile_onnx_predictor(str(location), model.exported.build_predictor(runtime), size)
    predictor = build_predictor(model.config, model.classes, location)
    return _profile_pytorch_predictor(str(location), predictor, size or model.scale or DEFAULT_FRAME_SIZE)


def profile_config(config_name: str | Path, size: Sequence[int] | None) -> Profile:
    """Profile a config file or a shipped student, with random weights, on a frame of (width, height)."""
    config = load_student_config(config_name)
    head_config = config.model.get("decode_head") or {}
    if isinstance(head_config, list):  # a cascade predicts with its last head
        head_config = head_config[-1]
    class_count = head_config.get("num_classes", DEFAULT_CLASS_COUNT)
    classes = load_classes(config.get("classes") or [str(index) for index in range(class_count)])
    predictor = build_predictor(config, classes, None)
    return _profile_pytorch_predictor(str(config_name), predictor, size or DEFAULT_FRAME_SIZE)
