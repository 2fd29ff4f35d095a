"""Kills runs at random times, resumes them, and compares their tensors with those of uninterrupted runs.

python -m tests.utils.kills 50
"""

import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from dalab.runs.run_directory import RunDirectory
from tests.utils.configs import METHOD_FAMILIES, build_family_config
from tests.utils.datasets import write_synthetic_dataset
from tests.utils.processes import run_process, start_process, wait_for_exit
from tests.utils.training import assert_same_tensors, read_saved_step, train_from_dict


def count_saved_steps(directory):
    """Return the sum of the checkpoints' steps over all stages."""
    stage_directories = [path.parent for path in directory.rglob("run.json")]
    return sum(
        read_saved_step(path) for path in stage_directories if RunDirectory(path).find_latest_checkpoint()
    )


def is_writing_checkpoint(directory):
    return any(directory.glob("**/.checkpoint*.part"))


def kill_and_compare(config, directory, kill_count, seed):
    """Return how many signals of each kind hit a running process. Every third waits for a write."""
    generator = random.Random(seed)
    hit_counts = Counter()
    log_path = directory / "log"
    config = config.to_dict()
    directory.mkdir(parents=True, exist_ok=True)
    run_process(int)  # starts the fork server, which is slow
    start_time = time.monotonic()
    assert run_process(train_from_dict, config, directory / "expected", log=log_path) == 0, (
        log_path.read_text()
    )
    run_seconds = time.monotonic() - start_time
    run_directory = directory / "killed0"
    while hit_counts.total() < kill_count:
        waits_for_write = hit_counts.total() % 3 == 1
        signal_number = signal.SIGTERM if hit_counts.total() % 6 == 5 else signal.SIGKILL
        previous_step_count = count_saved_steps(run_directory)
        process = start_process(train_from_dict, config, run_directory, log=log_path)
        process.join(generator.uniform(0.02, 0.5) * run_seconds)
        while waits_for_write and process.is_alive() and not is_writing_checkpoint(run_directory):
            time.sleep(0.001)
        if process.is_alive():
            os.kill(process.pid, signal_number)
        status = wait_for_exit(process)
        assert status in (0, -signal_number, 128 + signal_number), log_path.read_text()
        assert count_saved_steps(run_directory) >= previous_step_count
        if status:
            suffix = " in a write" if waits_for_write and is_writing_checkpoint(run_directory) else ""
            hit_counts[signal_number.name + suffix] += 1
        if not status or hit_counts.total() == kill_count:
            assert run_process(train_from_dict, config, run_directory, log=log_path) == 0, (
                log_path.read_text()
            )
            assert_same_tensors(run_directory, directory / "expected")
            run_directory = directory / f"killed{hit_counts.total()}-{generator.getrandbits(24)}"
    return hit_counts


def main(kill_count):
    total_counts = Counter()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["DALAB_CACHE"] = f"{directory}/cache"
        dataset = write_synthetic_dataset(Path(directory, "dataset"))
        for index, family in enumerate(METHOD_FAMILIES):
            config = build_family_config(dataset, family, 12, **{"default_hooks.checkpoint.interval": 2})
            family_kill_count = (kill_count + index) // len(METHOD_FAMILIES)
            hit_counts = kill_and_compare(config, Path(directory, family), family_kill_count, index)
            total_counts += hit_counts
            print(family, dict(hit_counts), flush=True)
    print(f"{total_counts.total()} kills lost nothing: {dict(total_counts)}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
