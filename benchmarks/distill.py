"""Latency and accuracy of a student distilled from the ten-minute `dusk` model of `benchmarks.fit`.

    python -m benchmarks.distill --student swiftnet_r18 --minutes 20

The student trains on the images of CamVid's `train` split, without labels, and is then exported to ONNX.
A finished run in `--out` is reused.
"""

import statistics
import subprocess
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import dalab
from benchmarks.common import (
    build_dalab_command,
    create_argument_parser,
    describe_hardware,
    is_run_finished,
    measure_seconds_per_call,
    print_table,
)
from dalab.datasets import RoadScenes
from dalab.evaluation.domains import predict_frame, score_domain
from dalab.inference.loading import StoredModel

REPETITION_COUNT = 4


class ModelResult(NamedTuple):
    """The latency from a decoded frame to its labels, and the mIoU on the dusk frames of CamVid's `test`."""

    seconds: float
    miou: float


def measure_models(models: Mapping[str, tuple[Path, str | None]]) -> dict[str, ModelResult]:
    """Score and time each model. The timings are interleaved, so that drift affects all models equally.

    Args:
        models: By name, a run directory and None, or an ONNX file and its runtime.
    """
    timed_functions = {}
    mious = {}
    for name, (location, runtime) in models.items():
        model = StoredModel(location)
        dataset = RoadScenes(
            "camvid", "camvid", "test", match="0001TP*", scale=model.scale, scale_labels=False
        )
        predictor = model.build_predictor(runtime)
        timed_functions[name] = partial(predict_frame, predictor, dataset.load(0))
        mious[name] = score_domain(predictor, dataset)[0]["mIoU"]
    timings: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(REPETITION_COUNT):
        for name, function in timed_functions.items():
            timings[name].append(measure_seconds_per_call(function, round_count=3))
    return {name: ModelResult(statistics.median(timings[name]), mious[name]) for name in models}


def distill_student(teacher_directory: Path, student_directory: Path, student: str, minutes: str) -> None:
    """Run `dalab distill` on the images that `benchmarks.fit` wrote beside `teacher_directory`."""
    data_directory = teacher_directory.parent / "data"
    image_directories = [data_directory / f"dusk_{stream}/images" for stream in ("target", "source")]
    options = ["--student", student, "--minutes", minutes, "--out", student_directory, "--overwrite"]
    start_time = time.monotonic()
    subprocess.run(
        build_dalab_command("distill", teacher_directory, *image_directories, *options), check=True
    )
    print(f"Distilled in {time.monotonic() - start_time:.0f} s")


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--student", default="dinov2_coarse")
    parser.add_argument("--minutes", default="20", help="The time budget of the distillation.")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/fit"), help="As for benchmarks.fit.")
    arguments = parser.parse_args()

    teacher_directory = arguments.out / "dusk_10min"
    student_directory = arguments.out / f"dusk_{arguments.student}_{arguments.minutes}min"
    if not is_run_finished(student_directory):
        distill_student(teacher_directory, student_directory, arguments.student, arguments.minutes)
    float_path = student_directory / "model.onnx"
    int8_path = student_directory / "int8.onnx"
    for onnx_path, int8 in ((float_path, False), (int8_path, True)):
        if not onnx_path.exists():
            dalab.export(student_directory, onnx_path, int8=int8)

    results = measure_models(
        {
            "teacher": (teacher_directory, None),
            "student": (student_directory, None),
            "exported, ONNX Runtime": (float_path, "onnxruntime"),
            "exported, OpenVINO": (float_path, "openvino"),
            "int8, ONNX Runtime": (int8_path, "onnxruntime"),
            "int8, OpenVINO": (int8_path, "openvino"),
        }
    )
    teacher_result = results["teacher"]
    rows = [
        [
            name,
            f"{1000 * result.seconds:.1f}",
            f"{teacher_result.seconds / result.seconds:.1f}x",
            f"{result.miou:.1f}",
            f"{result.miou / teacher_result.miou:.1%}",
        ]
        for name, result in results.items()
    ]
    print_table(describe_hardware("cpu"), ["model", "ms", "speedup", "mIoU", "of the teacher's mIoU"], rows)


if __name__ == "__main__":
    main()
