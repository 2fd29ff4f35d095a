"""Training time until `dusk_best_r18` exceeds the reference's final mIoU, against 1,000 baseline steps.

    python -m benchmarks.race

Times exclude validation. The baseline's is extrapolated from `--steps` textbook steps on the same streams.
"""

import sys
import tempfile
import time

from mmengine.config import Config
from mmengine.hooks import Hook

from benchmarks.common import create_argument_parser, print_table
from benchmarks.textbook import TextbookStep
from dalab.engine import LearnerRunner
from dalab.models import build_segmentor
from dalab.runs.config import load_config

REFERENCE_MIOU = 38.6
REFERENCE_STEP_COUNT = 1000


class TargetReached(Exception):
    """Stops training at the first validation whose mIoU exceeds `REFERENCE_MIOU`."""

    def __init__(self, step: int, training_seconds: float, miou: float) -> None:
        super().__init__(f"mIoU is {miou} at step {step}.")
        self.step = step
        self.training_seconds = training_seconds
        self.miou = miou


class EarlyStoppingHook(Hook):
    """Raises `TargetReached`."""

    def after_val(self, runner: LearnerRunner) -> None:
        latest_record = list(runner.run_directory.read_history())[-1]
        miou = latest_record["dusk/mIoU"]
        if miou > REFERENCE_MIOU:
            raise TargetReached(runner.iter, runner.train_loop.seconds, miou)


def train_to_target(runner: LearnerRunner) -> TargetReached:
    """Train until the mIoU exceeds `REFERENCE_MIOU`. Exit if it never does."""
    runner.register_hook(EarlyStoppingHook())
    try:
        runner.train()
    except TargetReached as result:
        return result
    sys.exit(f"The mIoU did not exceed {REFERENCE_MIOU} in {runner.iter} steps.")


def measure_baseline_step_seconds(config: Config, runner: LearnerRunner, step_count: int) -> float:
    """Return the mean time of `step_count` textbook steps on the batches of `runner`, after one warm-up."""
    student = build_segmentor(config.model, len(runner.classes))
    student.init_weights()
    run_step = TextbookStep(student, config.optim_wrapper, use_feature_distance=False)
    run_step(runner.batches[0])
    start_time = time.perf_counter()
    for index in range(step_count):
        run_step(runner.batches[index])
    return (time.perf_counter() - start_time) / step_count


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--steps", type=int, default=40, help="The number of timed baseline steps.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as run_directory:
        options = {"work_dir": run_directory, "train_cfg.val_interval": 100, "domains.development": None}
        config = load_config("camvid/dusk_best_r18.py", options)
        runner = LearnerRunner.from_cfg(config)
        result = train_to_target(runner)
    baseline_seconds = REFERENCE_STEP_COUNT * measure_baseline_step_seconds(config, runner, arguments.steps)
    row = [
        str(result.step),
        f"{result.miou:.1f}",
        f"{result.training_seconds:.0f}",
        f"{baseline_seconds:.0f}",
        f"{result.training_seconds / baseline_seconds:.2f}",
    ]
    print_table(
        "Time to the reference's mIoU", ["step", "mIoU", "seconds", "baseline's seconds", "ratio"], [row]
    )


if __name__ == "__main__":
    main()
