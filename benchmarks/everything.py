"""Time and peak memory of every command, on small and large generated inputs, against MMSegmentation.

    python -m benchmarks.everything [--only predict score] [--out DIRECTORY]
    python -m benchmarks.everything --skip "10 minutes"
    python -m benchmarks.everything --match "8 frames, 480x360" "train: dusk" --list

Each job runs once, in a new process with an empty cache. The time of the call is that of the command without
starting Python and importing dalab. Inputs, models and results in `--out` are reused.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import (
    NO_HUGE_PAGES_ENVIRONMENT,
    Row,
    build_dalab_command,
    create_argument_parser,
    describe_hardware,
    print_table,
)
from benchmarks.jobs import OUTPUT, Job, list_jobs, list_startup_jobs

HEADER = ["job", "input", "command, s", "call, s", "peak GB", "speedup over upstream", "upstream's peak GB"]


class Measurement(NamedTuple):
    """The wall time of a process, the same without imports, and its peak resident memory."""

    command_seconds: float
    call_seconds: float
    peak_gigabytes: float


def format_arguments(arguments: Sequence[object], temporary_directory: str) -> list[str]:
    """Return `arguments` as strings, with the outputs in `temporary_directory`."""
    return [str(argument).replace(OUTPUT, f"{temporary_directory}/out") for argument in arguments]


def measure_command(arguments: Sequence[object], is_baseline: bool) -> Measurement:
    """Run a job's command or its baseline in a new process with an empty cache. Exit if it fails."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        result_path = Path(temporary_directory, "result.json")
        job_arguments = format_arguments(arguments, temporary_directory)
        command = [sys.executable, "-m", "benchmarks.timed_call", str(result_path), *job_arguments]
        environment = os.environ | {"DALAB_CACHE": f"{temporary_directory}/cache"}
        if is_baseline:
            environment.update(NO_HUGE_PAGES_ENVIRONMENT)
        start_time = time.perf_counter()
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        command_seconds = time.perf_counter() - start_time
        if process.returncode:
            sys.exit(f"{' '.join(job_arguments)} exited with status {process.returncode}:\n{process.stderr}")
        return Measurement(command_seconds, *json.loads(result_path.read_text()))


class ResultStore:
    """Measurements by job name, saved to the JSON file `path` after each one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        stored_values = json.loads(path.read_text()) if path.exists() else {}
        self.measurements = {name: Measurement(*values) for name, values in stored_values.items()}
        self._new_names: set[str] = set()

    def measure_job(self, job: Job, remeasure: bool) -> None:
        """Measure `job` and its baseline if they have no result or, with `remeasure`, only an earlier one."""
        reusable_names = self._new_names if remeasure else self.measurements
        for name, arguments in ((job.name, job.arguments), (job.baseline_name, job.baseline_arguments)):
            if name is None or name in reusable_names:
                continue
            for setup_step in job.setup_steps:
                setup_step()
            self.measurements[name] = measure_command(arguments, is_baseline=name == job.baseline_name)
            self._new_names.add(name)
            self.path.write_text(json.dumps(self.measurements))
            print(name, self.measurements[name], file=sys.stderr, flush=True)

    def format_row(self, job: Job) -> Row:
        """Return the table row of a measured job."""
        measurement = self.measurements[job.name]
        row = [f"`{job.command}`", job.input_title, *(f"{value:.1f}" for value in measurement)]
        if job.baseline_name in self.measurements:
            baseline = self.measurements[job.baseline_name]
            row.append(f"{baseline.call_seconds / measurement.call_seconds:.1f}x")
            row.append(f"{baseline.peak_gigabytes:.1f}")
        return row


def measure_startup_seconds(job: Job) -> float:
    """Return the time until `job` exits successfully or announces its first training step."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        command = build_dalab_command(*format_arguments(job.arguments, temporary_directory))
        start_time = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            assert process.stderr
            messages = []
            for line in process.stderr:
                if line.startswith("Training on"):
                    process.kill()
                    process.wait()
                    return time.perf_counter() - start_time
                messages.append(line)
        if process.returncode:
            sys.exit(f"{' '.join(command)} exited with status {process.returncode}:\n{''.join(messages)}")
        return time.perf_counter() - start_time


def measure_startup(job: Job) -> Row:
    """Return the table row of a startup job. Training starts twice, and the first start fills the cache."""
    for setup_step in job.setup_steps:
        setup_step()
    if job.command == "train":
        measure_startup_seconds(job)
    return [job.input_title, "", f"{measure_startup_seconds(job):.2f}"]


def is_job_selected(name: str, arguments: argparse.Namespace) -> bool:
    """Return whether the job `name` passes `--match` and `--skip`."""
    if any(text in name for text in arguments.skip):
        return False
    return not arguments.match or any(text in name for text in arguments.match)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument(
        "--only",
        nargs="*",
        metavar="COMMAND",
        help="Measure only these commands, even if they have results; 'start' for the startup times.",
    )
    parser.add_argument(
        "--match", nargs="+", default=[], metavar="TEXT", help="Keep the jobs whose name contains a TEXT."
    )
    parser.add_argument(
        "--skip", nargs="+", default=[], metavar="TEXT", help="Leave out the jobs whose name contains a TEXT."
    )
    parser.add_argument("--list", action="store_true", help="Print the names of the jobs, and exit.")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/everything"))
    arguments = parser.parse_args()

    root = arguments.out.resolve()
    jobs = [job for job in list_jobs(root) if is_job_selected(job.name, arguments)]
    startup_jobs = {f"start: {job.input_title}": job for job in list_startup_jobs(root)}
    startup_jobs = {name: job for name, job in startup_jobs.items() if is_job_selected(name, arguments)}
    if arguments.list:
        print(*(job.name for job in jobs), *startup_jobs, sep="\n")
        return

    root.mkdir(parents=True, exist_ok=True)
    store = ResultStore(root / "measured.json")
    for job in jobs:
        if arguments.only is None or job.command in arguments.only:
            store.measure_job(job, remeasure=arguments.only is not None)
    rows = [store.format_row(job) for job in jobs if job.name in store.measurements]
    if arguments.only is None or "start" in arguments.only:
        rows += [measure_startup(job) for job in startup_jobs.values()]
    print_table(describe_hardware("cpu"), HEADER, rows)


if __name__ == "__main__":
    main()
