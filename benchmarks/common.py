"""Argument parsing, timing and result tables, shared by the benchmarks."""

import argparse
import json
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from rich import box
from rich.console import Console
from rich.table import Table

# Importing dalab enables transparent huge pages. Upstream baselines run without them, as MMSegmentation does.
NO_HUGE_PAGES_ENVIRONMENT = {"THP_MEM_ALLOC_ENABLE": "0"}
Row = list[str]


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser whose help shows `description`, a script's docstring, with its line breaks."""
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def build_dalab_command(*arguments: object) -> list[str]:
    """Return the command line that runs `dalab` with `arguments` in this Python interpreter."""
    return [sys.executable, "-m", "dalab_cli", *map(str, arguments)]


def is_run_finished(run_directory: Path) -> bool:
    """Return whether training in `run_directory` has written its final metrics."""
    return (run_directory / "metrics.json").exists()


def read_run_metrics(run_directory: Path) -> dict[str, Any]:
    """Return the content of a finished run's metrics.json."""
    return json.loads((run_directory / "metrics.json").read_text())


def measure_seconds_per_call(
    function: Callable[[], object], round_count: int, calls_per_round: int = 1, warmup_call_count: int = 1
) -> float:
    """Return the median over rounds of the mean wall time of one call of `function`.

    CUDA is synchronised only at the end of each round.

    Args:
        function: The code to time.
        round_count: The number of timed rounds.
        calls_per_round: The number of calls in each round.
        warmup_call_count: The number of untimed calls before the first round; at least 1.
    """

    def time_round(call_count: int) -> float:
        start_time = time.perf_counter()
        for _ in range(call_count):
            function()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return (time.perf_counter() - start_time) / call_count

    time_round(warmup_call_count)
    return statistics.median(time_round(calls_per_round) for _ in range(round_count))


def describe_hardware(device: str) -> str:
    """Return the processor's name and the torch version, for `device` 'cpu' or 'cuda'."""
    if device == "cuda":
        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    model_names = (line.split(":")[1].strip() for line in lines if "model name" in line)
    model_name = next(model_names, platform.processor())
    bfloat16_support = "with bf16" if any("avx512_bf16" in line for line in lines) else "without bf16"
    return f"{model_name} {bfloat16_support}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Row]) -> None:
    """Print `title` and a Markdown table. A row may have fewer cells than `header`."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    print(title, flush=True)
    Console(width=160).print(table)
