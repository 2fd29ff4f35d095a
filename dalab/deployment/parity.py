"""Parity checks between an exported ONNX file and the original PyTorch model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich import box
from rich.table import Table
from rich.text import Text

from ..evaluation import compute_scores
from ..inference.onnx_model import OnnxModel
from ..inference.predictor import BasePredictor, Predictor
from ..inference.runtimes import RUNTIMES, list_installed_runtimes
from ..ops.confusion import compute_confusion_matrix
from ..utils.device import has_cpu_bfloat16
from ..utils.errors import InputError
from .samples import InputSample

MAX_RELATIVE_LOGIT_ERROR = 1e-3  # the mean absolute error, as a fraction of the logits' standard deviation
MIN_BFLOAT16_AGREEMENT = 99.5  # percent of the pixels, for bfloat16 to be the default
BFLOAT16_AGREEMENT_MARGIN = 0.1  # percentage points below PyTorch's own agreement in bfloat16
PYTORCH_BFLOAT16_ROW = "the run, in bfloat16"
VARIANT_SIZES = ((128, 256), (161, 203), (250, 134))  # (height, width): even, odd and portrait


@dataclass(frozen=True)
class ExportReport:
    """The result of `dalab.export`. `rich` prints it as a table.

    Attributes:
        path: The ONNX file.
        size: The (height, width) of a graph with a fixed input size, or None if the size is dynamic.
        scale: The long and short side that images should be rescaled to fit, or None.
        frames: The number of frames that were compared.
        unchanged: For each runtime, the pixel agreement with the original model's labels, in percent.
        miou: For each runtime, the mIoU against those labels, in percent.
    """

    path: Path
    size: tuple[int, ...] | None
    scale: Sequence[int] | None
    frames: int
    unchanged: dict[str, float]
    miou: dict[str, float]

    @property
    def tolerates_bfloat16(self) -> bool:
        """Whether bfloat16 changes few pixels beyond int8's loss, or about as few as it does in PyTorch."""
        pytorch_agreement = self.unchanged.get(PYTORCH_BFLOAT16_ROW, 100)
        min_agreement = min(MIN_BFLOAT16_AGREEMENT, pytorch_agreement - BFLOAT16_AGREEMENT_MARGIN)
        quantisation_loss = 100 - self.unchanged["onnxruntime"]
        return self.unchanged.get("openvino", 100) >= min_agreement - quantisation_loss

    def __rich__(self) -> Table:
        input_size = f"{self.size[1]}x{self.size[0]} frames" if self.size else "frames of any size"
        caption = f"Checked on {self.frames} frame(s). {self.path} takes {input_size}."
        if self.scale and not self.size:
            caption += f" Rescale them to fit {self.scale[0]}x{self.scale[1]}, as dalab does."
        table = Table("runtime", "pixels unchanged, %", "mIoU against the original", box=box.SIMPLE_HEAD)
        table.caption = Text(caption)
        for runtime, agreement in self.unchanged.items():
            table.add_row(runtime, f"{agreement:.2f}", f"{self.miou[runtime]:.1f}")
        return table


def build_size_variants(original: Predictor, sample: InputSample) -> list[InputSample]:
    """Return `sample` cropped or tiled to each of `VARIANT_SIZES` that the `original` model accepts."""
    variants = []
    image_height, image_width = sample.image.shape[:2]
    for height, width in VARIANT_SIZES:
        indices = np.ix_(np.arange(height) % image_height, np.arange(width) % image_width)
        variant = InputSample(sample.image[indices], None if sample.depth is None else sample.depth[indices])
        with suppress(RuntimeError, AssertionError, ValueError):
            original.predict_logits(*variant)
            variants.append(variant)
    return variants


class ParityChecker:
    """Compares `exported` with the `original` model on every installed runtime, each started once."""

    def __init__(self, original: Predictor, exported: OnnxModel) -> None:
        self.original = original
        self.exported = exported
        self.predictors: Mapping[str, BasePredictor] = {
            runtime: exported.build_predictor(runtime) for runtime in list_installed_runtimes()
        }

    def check_logits(self, samples: Sequence[InputSample]) -> None:
        """Raise `InputError` if a float32 runtime's logits differ from the original's on any of `samples`.

        Comparing labels would hide an error in a network that predicts one class everywhere.
        """
        float32_runtimes = [runtime for runtime in self.predictors if RUNTIMES[runtime].is_float32]
        for sample in samples:
            expected = self.original.predict_logits(*sample)
            max_error = MAX_RELATIVE_LOGIT_ERROR * expected.std()
            for runtime in float32_runtimes:
                actual = self.predictors[runtime].predict_logits(*sample)
                # `not <=` also rejects NaN.
                if actual.shape != expected.shape or not (actual - expected).abs().mean() <= max_error:
                    height, width = sample.image.shape[:2]
                    raise InputError(
                        f"On a {width}x{height} frame, the logits of {runtime} differ from the original's."
                    )

    def compare_labels(self, samples: Sequence[InputSample], path: Path) -> ExportReport:
        """Return the report for the file `path`, with each runtime's label agreement on `samples`."""
        predictors = dict(self.predictors)
        if has_cpu_bfloat16():
            predictors[PYTORCH_BFLOAT16_ROW] = Predictor(self.original.segmentor, torch.bfloat16)
        classes = self.exported.classes
        expected_labels = [self.original(image, image.shape[:2], depth) for image, depth in samples]
        agreements = {}
        mious = {}
        for name, predictor in predictors.items():
            confusions = [
                compute_confusion_matrix(expected, predictor(image, image.shape[:2], depth), len(classes))
                for (image, depth), expected in zip(samples, expected_labels, strict=True)
            ]
            scores = compute_scores(np.sum(confusions, 0), classes)
            agreements[name] = scores["aAcc"]
            mious[name] = scores["mIoU"]
        return ExportReport(path, self.exported.size, self.exported.scale, len(samples), agreements, mious)
