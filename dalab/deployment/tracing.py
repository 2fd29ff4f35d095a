"""Tracing a predictor into an ONNX graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..inference.predictor import Predictor
from ..io.classes import ClassSet
from .diagnostics import suppress_diagnostics

OPSET_VERSION = 18
DYNAMIC_AXES = {"image": {1: "height", 2: "width"}, "depth": {2: "height", 3: "width"}}


def _build_pooling_matrix(input_length: Any, output_length: Any) -> Tensor:
    """Return the (output_length, input_length) weights of adaptive average pooling along one axis."""
    input_index = torch.arange(input_length)[None]
    output_index = torch.arange(output_length)[:, None]
    ends_after_bin_start = (input_index + 1) * output_length > output_index * input_length
    starts_before_bin_end = input_index * output_length < (output_index + 1) * input_length
    weights = (ends_after_bin_start & starts_before_bin_end).float()
    return weights / weights.sum(1, keepdim=True)


def _build_bicubic_matrix(input_length: Any, output_length: Any) -> Tensor:
    """Return the (output_length, input_length) weights of antialiased bicubic resizing along one axis.

    The kernel is Keys', with a = -0.5, widened by the stride when downsampling.
    """
    output_centres = torch.arange(output_length)[:, None] + 0.5
    stride = input_length / (output_centres[-1] + 0.5)
    distance = ((torch.arange(input_length) + 0.5 - output_centres * stride) / stride.clamp_min(1)).abs()
    inner_weights = (1.5 * distance - 2.5) * distance * distance + 1
    outer_weights = -0.5 * (distance - 1) * (distance - 2) ** 2
    weights = torch.where(distance < 1, inner_weights, torch.where(distance < 2, outer_weights, 0.0))
    return weights / weights.sum(1, keepdim=True)


class _MatmulResizeMode(TorchFunctionMode):
    """Replaces adaptive pooling and antialiased resizing with two matrix products.

    Every runtime supports those with dynamic shapes.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.adaptive_avg_pool2d:
            features, size = args
            build_matrix = _build_pooling_matrix
        elif func is F.interpolate and kwargs.get("antialias") and kwargs.get("mode") == "bicubic":
            features = args[0]
            size = kwargs["size"]
            build_matrix = _build_bicubic_matrix
        else:
            return func(*args, **kwargs)
        height, width = size if isinstance(size, tuple | list) else (size, size)
        if func is F.adaptive_avg_pool2d and isinstance(width, int) and height == width == 1:
            return features.mean((2, 3), keepdim=True)
        row_matrix = build_matrix(features.shape[2], height)
        column_matrix = build_matrix(features.shape[3], width)
        return row_matrix @ (features @ column_matrix.T)


class _ExportWrapper(nn.Module):
    """Adds normalisation, upsampling, argmax and the mapping to class ids around a segmentor."""

    ids: Tensor

    def __init__(self, predictor: Predictor, classes: ClassSet) -> None:
        super().__init__()
        self.segmentor = predictor.segmentor
        self.register_buffer("ids", torch.tensor(classes.ids, dtype=torch.int32))

    def forward(self, image: Tensor, depth: Tensor | None = None) -> tuple[Tensor, Tensor]:
        predictor = Predictor(self.segmentor)
        with _MatmulResizeMode():
            inputs = predictor.adapter.build_inputs(image.permute(0, 3, 1, 2).float() / 255, depth)
            logits = predictor.forward(inputs)
        full_size_logits = F.interpolate(
            logits, image.shape[1:3], mode="bilinear", align_corners=predictor.align_corners
        )
        return self.ids[full_size_logits.argmax(1)].byte(), logits


def trace_predictor(
    predictor: Predictor, classes: ClassSet, example_inputs: Mapping[str, np.ndarray], dynamic_size: bool
) -> Any:
    """Return the `onnx.ModelProto` traced on `example_inputs`. The caller must check it on other inputs.

    Args:
        predictor: The float32 model, on the CPU.
        classes: Gives the class ids of the `labels` output.
        example_inputs: The result of `build_onnx_inputs`.
        dynamic_size: Whether the input's height and width are dynamic axes.
    """
    with suppress_diagnostics(), torch.no_grad():
        program = torch.onnx.export(
            _ExportWrapper(predictor, classes).eval(),
            tuple(map(torch.tensor, example_inputs.values())),
            input_names=list(example_inputs),
            output_names=["labels", "logits"],
            dynamic_shapes=[DYNAMIC_AXES[name] for name in example_inputs] if dynamic_size else None,
            opset_version=OPSET_VERSION,
            dynamo=True,
            verbose=False,
        )
    assert program
    return program.model_proto
