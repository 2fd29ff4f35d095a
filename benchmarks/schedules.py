"""Speed and accuracy of the keyframe schedules for video inference, on the frames of the `clip` protocol.

    python -m benchmarks.schedules work_dirs/fit/dusk_10min --update work_dirs/student --plot schedules.png

Every frame is scored, including keyframes, so that all phases of a schedule count.
"""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.common import create_argument_parser, describe_hardware, print_table
from dalab.datasets import RoadScenes
from dalab.evaluation import compute_scores
from dalab.inference.loading import StoredModel
from dalab.inference.predictor import BasePredictor
from dalab.inference.schedulers import build_video_predictor
from dalab.io.images import rescale_image
from dalab.ops.confusion import compute_confusion_matrix

SCHEDULE_OPTIONS: dict[str, list[dict[str, Any]]] = {
    "clockwork": [dict(every=2), dict(every=4)],
    "adaptive": [dict(threshold=0.015), dict(threshold=0.03)],
    "feature-flow": [dict(every=2), dict(every=4), dict(every=6)],
    "score-flow": [dict(every=2), dict(every=4), dict(every=6)],
    "accel": [dict(every=4), dict(every=6), dict(every=10)],
    "regions": [dict(threshold=0.04), dict(threshold=0.08)],
}
BASELINE_NAME = "frame by frame"
DEVELOPMENT_FRAME_COUNT = 31
WARMUP_FRAME_COUNT = 2


def measure_predictor(
    predictor: BasePredictor, model: StoredModel, frames: Sequence[Mapping[str, np.ndarray]]
) -> tuple[float, float]:
    """Return the milliseconds per frame and the mIoU of `predictor`.

    Args:
        predictor: A single-frame or video predictor.
        model: The source of the input scale and the classes.
        frames: Consecutive frames, each with an (H, W, 3) 'image' and an (H, W) 'label'.
    """
    predictions = []
    start_time = time.perf_counter()
    for frame in frames:
        image = rescale_image(frame["image"], model.scale)
        predictions.append(predictor(image, frame["label"].shape).cpu())
    milliseconds = 1000 * (time.perf_counter() - start_time) / len(frames)
    confusion_matrices = [
        compute_confusion_matrix(torch.tensor(frame["label"]), prediction, len(model.classes))
        for frame, prediction in zip(frames, predictions, strict=True)
    ]
    return milliseconds, compute_scores(np.sum(confusion_matrices, axis=0), model.classes)["mIoU"]


def plot_curves(curves: Mapping[str, Sequence[tuple[float, float]]], path: Path) -> None:
    """Save a line plot of each schedule's (speedup, mIoU) points."""
    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (name, points), marker in zip(curves.items(), "*osD^vPX", strict=False):
        speedups, mious = zip(*sorted(points), strict=True)
        axes.plot(speedups, mious, marker=marker, label=name)
    axes.set(xlabel="speedup over frame-by-frame inference", ylabel="mIoU")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("model", help="A run directory.")
    parser.add_argument("schedules", nargs="*", default=list(SCHEDULE_OPTIONS), help="By default, all.")
    parser.add_argument("--update", help="The small model of 'accel', which is skipped without one.")
    parser.add_argument("--development", action="store_true", help="Use only the first 31 frames.")
    parser.add_argument("--plot", type=Path, help="The image file for a plot of mIoU against speedup.")
    arguments = parser.parse_args()

    model = StoredModel(arguments.model)
    dataset = RoadScenes(model.classes, "camvid", "val")
    frame_count = DEVELOPMENT_FRAME_COUNT if arguments.development else len(dataset)
    frames = [dataset.load(index) for index in range(frame_count)]
    predictor = model.build_predictor()
    update_predictor = StoredModel(arguments.update).build_predictor() if arguments.update else None
    measure_predictor(predictor, model, frames[:WARMUP_FRAME_COUNT])
    if update_predictor:
        measure_predictor(update_predictor, model, frames[:WARMUP_FRAME_COUNT])

    baseline_milliseconds, baseline_miou = measure_predictor(predictor, model, frames)
    rows = [[BASELINE_NAME, "", f"{baseline_milliseconds:.0f}", "1.0x", f"{baseline_miou:.1f}"]]
    curves = {BASELINE_NAME: [(1.0, baseline_miou)]}
    for schedule in arguments.schedules:
        if schedule == "accel" and update_predictor is None:
            continue
        update = update_predictor if schedule == "accel" else None
        for options in SCHEDULE_OPTIONS[schedule]:
            video_predictor = build_video_predictor(predictor, schedule, update=update, **options)
            milliseconds, miou = measure_predictor(video_predictor, model, frames)
            speedup = baseline_milliseconds / milliseconds
            description = ", ".join(f"{key} {value}" for key, value in options.items())
            rows.append([schedule, description, f"{milliseconds:.0f}", f"{speedup:.1f}x", f"{miou:.1f}"])
            curves.setdefault(schedule, []).append((speedup, miou))
    print_table(describe_hardware("cpu"), ["schedule", "options", "ms", "speedup", "mIoU"], rows)
    if arguments.plot:
        plot_curves(curves, arguments.plot)


if __name__ == "__main__":
    main()
