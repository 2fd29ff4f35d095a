"""The subprocess of `benchmarks.everything`: runs one job, and records its time without imports.

python -m benchmarks.timed_call RESULT_FILE COMMAND [ARGUMENT ...]
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import dalab_cli
from benchmarks import stock
from benchmarks.common import create_argument_parser

BASELINES: dict[str, Callable[..., None]] = {
    "stock.train": stock.train_model,
    "stock.predict": stock.predict_labels,
    "stock.test": stock.evaluate_model,
    "stock.score": stock.score_predictions,
}


def read_peak_gigabytes() -> float:
    """Return this process's peak resident set. Unlike `ru_maxrss`, it excludes the parent's before `exec`."""
    status_lines = Path("/proc/self/status").read_text().splitlines()
    peak_line = next(line for line in status_lines if line.startswith("VmHWM"))
    return int(peak_line.split()[1]) / 1e6


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("result_file", type=Path, help="Receives the seconds and the peak GB as a JSON list.")
    parser.add_argument("command", help=f"A dalab command, or one of {', '.join(BASELINES)}.")
    parser.add_argument("command_arguments", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    start_time = time.perf_counter()
    try:
        if arguments.command in BASELINES:
            BASELINES[arguments.command](*arguments.command_arguments)
        else:
            sys.argv = ["dalab", arguments.command, *arguments.command_arguments]
            dalab_cli.main()
    finally:  # the command line ends with SystemExit
        seconds = time.perf_counter() - start_time
        arguments.result_file.write_text(json.dumps([seconds, read_peak_gigabytes()]))


if __name__ == "__main__":
    main()
