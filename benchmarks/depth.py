"""Accuracy and speed of each source of depth, against ground-truth depth.

    python -m benchmarks.depth LEFT TRUE [--true-format F] [--right DIR] [--model RUN] [--labels DIR]

Only pixels within 80 m are scored. Relative depth is median-scaled per frame. `ordered` is the fraction of
random pixel pairs, at least 10% apart in depth, whose order is correct; holes are filled first, and a tie
counts half. The baseline uses the image row as inverse depth.
"""

import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dalab
from benchmarks.common import Row, create_argument_parser, describe_hardware, print_table
from dalab.io.depth import DepthDirectory, read_depth
from dalab.io.depth_packing import fill_holes
from dalab.io.frame_names import get_frame_name

MIN_INVERSE_DEPTH = 1 / 80
PIXEL_PAIR_COUNT = 100_000
MIN_PAIR_DEPTH_RATIO = 1.1
INLIER_DEPTH_RATIO = 1.25


class DepthMetrics(NamedTuple):
    """The metrics of one frame. The relative error and the inlier ratio cover the pixels with an estimate."""

    coverage: float
    absolute_relative_error: float
    inlier_ratio: float
    ordinal_accuracy: float


def compute_ordinal_accuracy(estimate: np.ndarray, ground_truth: np.ndarray) -> float:
    """Return the fraction of correctly ordered pixel pairs. Both arguments are 1-D inverse depths."""
    first, second = np.random.default_rng(0).integers(len(ground_truth), size=(2, PIXEL_PAIR_COUNT))
    valid_mask = np.abs(np.log(ground_truth[first] / ground_truth[second])) > np.log(MIN_PAIR_DEPTH_RATIO)
    estimated_order = np.sign(estimate[first] - estimate[second])
    true_order = np.sign(ground_truth[first] - ground_truth[second])
    agreement = (estimated_order * true_order)[valid_mask]
    return (1 + agreement.mean()) / 2


def compute_depth_metrics(estimate: np.ndarray, ground_truth: np.ndarray, is_metric: bool) -> DepthMetrics:
    """Score one frame.

    Args:
        estimate: (H, W) inverse depth, NaN where it is unknown.
        ground_truth: (H, W) inverse depth in 1/m, likewise.
        is_metric: Whether `estimate` is in 1/m. If not, it is median-scaled.
    """
    range_mask = ground_truth > MIN_INVERSE_DEPTH
    ordinal_accuracy = compute_ordinal_accuracy(fill_holes(estimate)[range_mask], ground_truth[range_mask])
    valid_mask = range_mask & np.isfinite(estimate)
    estimated_values = estimate[valid_mask]
    true_values = ground_truth[valid_mask]
    scale = 1 if is_metric else np.median(true_values) / np.median(estimated_values)
    depth_ratios = true_values / np.maximum(estimated_values * scale, MIN_INVERSE_DEPTH)
    inlier_mask = np.maximum(depth_ratios, 1 / depth_ratios) < INLIER_DEPTH_RATIO
    return DepthMetrics(
        coverage=valid_mask.sum() / range_mask.sum(),
        absolute_relative_error=np.abs(depth_ratios - 1).mean(),
        inlier_ratio=inlier_mask.mean(),
        ordinal_accuracy=ordinal_accuracy,
    )


def format_row(source_name: str, frame_metrics: Sequence[DepthMetrics], total_seconds: float) -> Row:
    """Return the means over the frames as a table row."""
    mean = DepthMetrics(*np.mean(frame_metrics, axis=0))
    return [
        source_name,
        f"{mean.coverage:.1%}",
        f"{mean.absolute_relative_error:.3f}",
        f"{mean.inlier_ratio:.1%}",
        f"{mean.ordinal_accuracy:.1%}",
        f"{total_seconds / len(frame_metrics):.2f}",
    ]


def measure_row_baseline(ground_truths: Mapping[str, np.ndarray]) -> Row:
    """Score the row number, counted from 1 at the top, as relative inverse depth."""
    frame_metrics = []
    for ground_truth in ground_truths.values():
        row_numbers = np.indices(ground_truth.shape)[0] + 1.0
        frame_metrics.append(compute_depth_metrics(row_numbers, ground_truth, is_metric=False))
    return format_row("image row", frame_metrics, total_seconds=0)


def measure_source(
    source_name: str, image_path: Path, options: Mapping[str, Any], ground_truths: Mapping[str, np.ndarray]
) -> Row:
    """Time `dalab.depth(image_path, **options)`, and score its maps against `ground_truths` by frame name."""
    is_metric = "right" in options
    frame_metrics = []
    with tempfile.TemporaryDirectory() as output_directory:
        start_time = time.perf_counter()
        depth_paths = dalab.depth(image_path, output_directory, **options)
        seconds = time.perf_counter() - start_time
        for path in depth_paths:
            frame_name = get_frame_name(path.relative_to(Path(output_directory, "depth")).as_posix())
            frame_metrics.append(
                compute_depth_metrics(read_depth(path), ground_truths[frame_name], is_metric)
            )
    return format_row(source_name, frame_metrics, seconds)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("left", type=Path, help="The images; for stereo, those of the left camera.")
    parser.add_argument("true", type=Path, help="The directory of ground-truth depth maps.")
    parser.add_argument("--true-format", help="Their `depth_format`.")
    parser.add_argument("--right", type=Path, help="The right camera's images.")
    parser.add_argument("--focal-baseline", type=float, help="Required for stereo without camera files.")
    parser.add_argument("--model", nargs="+", default=[], help="Monocular depth models.")
    parser.add_argument("--labels", nargs="+", default=[], type=Path, help="Labels to derive depth from.")
    parser.add_argument("--classes", default="cityscapes", help="The classes of `--labels`.")
    arguments = parser.parse_args()

    sources: dict[str, dict[str, Any]] = {}
    if arguments.right:
        sources["stereo"] = {"right": arguments.right, "focal_baseline": arguments.focal_baseline}
    for model in arguments.model:
        sources[model] = {"model": model}
    for label_path in arguments.labels:
        sources[str(label_path)] = {"labels": label_path, "classes": arguments.classes}

    depth_directory = DepthDirectory(arguments.true, arguments.true_format)
    ground_truths = {name: depth_directory.read(path) for name, path in depth_directory.files.items()}
    rows = [measure_row_baseline(ground_truths)]
    rows += [
        measure_source(name, arguments.left, options, ground_truths) for name, options in sources.items()
    ]
    header = ["source", "covered", "relative error", "within 25%", "ordered", "s per frame"]
    print_table(f"{len(ground_truths)} frames; {describe_hardware('cpu')}", header, rows)


if __name__ == "__main__":
    main()
