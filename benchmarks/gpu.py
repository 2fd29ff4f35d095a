"""Every speed comparison on one GPU, in under 8 minutes, with no dataset and no download.

    python benchmarks/gpu.py [--minutes 7.5]

DAFormer is compiled with MiT-B0 only, since that alone takes about two minutes. The training steps are
measured in order of importance, and those that exceed the time limit are reported as timed out.
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # this file also runs as a plain script

import torch

from benchmarks import loading, relaxation, scoring, step
from benchmarks.common import create_argument_parser

CROP_SIZE = 512
ROUND_COUNT = 5
STEP_CASES = [
    step.StepCase("dacs", "textbook"),
    step.StepCase("dacs", "fast"),
    step.StepCase("daformer", "textbook"),
    step.StepCase("daformer", "fast"),
    step.StepCase("dacs", "fast-no-graph"),
    step.StepCase("dacs", "fast-compiled"),
    step.StepCase("daformer-b0", "fast"),
    step.StepCase("daformer-b0", "fast-compiled"),
]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=7.5, help="The time limit of the whole benchmark.")
    deadline = time.monotonic() + 60 * parser.parse_args().minutes
    if not torch.cuda.is_available():
        sys.exit("No CUDA device is available. The other scripts in benchmarks/ run on a CPU.")
    loading.run_benchmark()
    scoring.run_benchmark("cuda")
    relaxation.run_benchmark("cuda")
    results = {}
    for case in STEP_CASES:
        timeout = max(1, deadline - time.monotonic())
        results[case] = step.measure_in_subprocess(case, "cuda", CROP_SIZE, ROUND_COUNT, timeout)
    cases_by_job = sorted(results, key=lambda case: case.job)
    step.print_results({case: results[case] for case in cases_by_job}, "cuda", CROP_SIZE)


if __name__ == "__main__":
    main()
