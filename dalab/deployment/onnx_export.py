"""Exporting a run's model to ONNX: tracing, optional int8 quantisation and parity checks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..inference.loading import StoredModel, load_segmentor
from ..inference.onnx_model import (
    MAX_ONNX_BYTES,
    METADATA_KEY,
    OnnxModel,
    build_onnx_inputs,
    write_onnx_metadata,
)
from ..inference.predictor import Predictor
from ..io.schemas.onnx_metadata import OnnxMetadata
from ..runs.run_directory import RunDirectory
from ..utils.console import message_console
from ..utils.errors import InputError
from ..utils.files import compute_file_hash, write_atomically
from ..utils.logging import get_quiet_logger
from ..utils.optional import import_optional
from .int8 import quantise_graph
from .parity import ExportReport, ParityChecker, build_size_variants
from .samples import InputSample, load_input_samples
from .tracing import trace_predictor

PARITY_FRAME_COUNT = 4
HOLDOUT_INTERVAL = 8  # with int8, one frame in this many measures the loss, and the others calibrate


class _OnnxExporter:
    """Writes versions of the `original` predictor of `model` to `temporary_path`."""

    def __init__(self, model: StoredModel, original: Predictor, temporary_path: Path) -> None:
        self.model = model
        self.original = original
        self.temporary_path = temporary_path
        self.metadata = OnnxMetadata(
            classes=model.classes.to_json(),
            scale=None if model.scale is None else list(model.scale),
            align_corners=original.align_corners,
            bfloat16=True,
            model_hash=compute_file_hash(RunDirectory.find_weights(model.location)),
        )

    def write_graph(self, model_proto: Any) -> None:
        write_onnx_metadata(model_proto, self.metadata)
        import_optional("onnx").save(model_proto, self.temporary_path, format="protobuf")

    def _write_and_load_graph(self, model_proto: Any) -> ParityChecker:
        """Return a checker for the graph as read back from disk."""
        self.write_graph(model_proto)
        return ParityChecker(self.original, OnnxModel(self.temporary_path))

    def _build_inputs(self, sample: InputSample) -> dict[str, Any]:
        return build_onnx_inputs(sample.image, sample.depth, self.original.adapter.depth_planes)

    def _trace_and_check_graph(self, sample: InputSample, dynamic_size: bool) -> ParityChecker:
        model_proto = trace_predictor(
            self.original, self.model.classes, self._build_inputs(sample), dynamic_size
        )
        checker = self._write_and_load_graph(model_proto)
        size_variants = build_size_variants(self.original, sample) if dynamic_size else []
        checker.check_logits([sample, *size_variants])
        return checker

    def export_float32(self, sample: InputSample, fixed_size: bool) -> ParityChecker:
        """Write a graph with a dynamic input size if possible, and otherwise with the size of `sample`."""
        # Sliding-window inference is a Python loop, which tracing unrolls for one size.
        if self.original.takes_whole_frames and not fixed_size:
            try:
                return self._trace_and_check_graph(sample, dynamic_size=True)
            except (RuntimeError, InputError):
                message_console.print(
                    "The network does not export with a dynamic input size, so it gets the first frame's."
                )
        try:
            return self._trace_and_check_graph(sample, dynamic_size=False)
        except (RuntimeError, InputError) as error:
            raise InputError(f"Cannot export {self.model.location}: {error}") from error

    def export_int8(self, model_proto: Any, calibration_samples: Sequence[InputSample]) -> ParityChecker:
        """Write the quantised version of the float32 `model_proto`."""
        calibration_inputs = map(self._build_inputs, calibration_samples)
        return self._write_and_load_graph(quantise_graph(model_proto, calibration_inputs))


def _check_exportable(original: Predictor, location: Path) -> None:
    if original.adapter.past_frame_count:
        raise InputError(f"The model of {location} has a temporal neck, whose state ONNX export cannot keep.")
    if sum(parameter.nbytes for parameter in original.segmentor.parameters()) > MAX_ONNX_BYTES:
        raise InputError(
            f"The model of {location} is larger than the {MAX_ONNX_BYTES // 10**9} GB limit of an ONNX file."
        )


def _split_calibration_samples(samples: list[InputSample]) -> tuple[list[InputSample], list[InputSample]]:
    """Return the calibration samples, and the held-out samples that measure the quantisation loss."""
    if len(samples) < 2:
        raise InputError(
            "`int8` needs at least 2 frames of the graph's input size, to calibrate and to measure the loss, "
            f"but there are {len(samples)}. Give more as `frames`."
        )
    calibration_samples = [sample for index, sample in enumerate(samples) if index % HOLDOUT_INTERVAL != 1]
    return calibration_samples, samples[1::HOLDOUT_INTERVAL]


def check_onnx_output(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if `path` exists, unless `overwrite` is set and it is empty or dalab's export."""
    if not path.exists():
        return
    if not _is_replaceable_export(path):
        raise InputError(
            f"`onnx` is {path}, which exists and is not a model that dalab exported. "
            "Choose another name, or delete the file."
        )
    if not overwrite:
        raise InputError(f"{path} exists. Replace it with `overwrite`, or choose another name.")


def _is_replaceable_export(path: Path) -> bool:
    from google.protobuf.message import DecodeError

    if not path.is_file() or path.stat().st_size > MAX_ONNX_BYTES:
        return False
    content = path.read_bytes()
    try:
        model_proto = import_optional("onnx").load_model_from_string(content)
    except DecodeError:
        return False
    return not content or any(entry.key == METADATA_KEY for entry in model_proto.metadata_props)


def export_onnx(
    model: StoredModel, path: Path, frames: str | Path | None, int8: bool, fixed_size: bool
) -> ExportReport:
    """Write the run `model` to `path`, which changes only if the parity check passes.

    The other arguments are those of `dalab.export`.
    """
    sample_count = PARITY_FRAME_COUNT * HOLDOUT_INTERVAL if int8 else PARITY_FRAME_COUNT
    samples = load_input_samples(model, frames, sample_count)
    get_quiet_logger("dalab")
    original = Predictor(load_segmentor(model.config, model.classes, model.location))
    _check_exportable(original, model.location)
    if int8 and original.adapter.depth_planes and all(sample.depth is None for sample in samples):
        raise InputError(
            "`int8` calibrates an RGB-D model on the run's own frames and their depth. Omit `frames`."
        )

    with write_atomically(path) as temporary_path:
        temporary_path.touch()  # a read-only directory fails before tracing
        exporter = _OnnxExporter(model, original, temporary_path)
        checker = exporter.export_float32(samples[0], fixed_size)
        samples = [sample for sample in samples if checker.exported.size in (None, sample.image.shape[:2])]
        if int8:
            calibration_samples, samples = _split_calibration_samples(samples)
            checker = exporter.export_int8(checker.exported.model_proto, calibration_samples)
        report = checker.compare_labels(samples, path)
        if not report.tolerates_bfloat16:
            message_console.print(
                "bfloat16 changes too many pixels, so by default this file runs in float32."
            )
            exporter.metadata.bfloat16 = False
            exporter.write_graph(checker.exported.model_proto)
    return report
