"""Train configs with several seeds, and report each domain's mean and per-seed mIoU.

    python -m benchmarks.accuracy configs/camvid/dusk_dacs_r18.py --out work_dirs/accuracy

Finished runs in `--out` are reused, and interrupted ones are resumed.
"""

import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import (
    build_dalab_command,
    create_argument_parser,
    is_run_finished,
    print_table,
    read_run_metrics,
)


def measure_domain_mious(
    config_path: Path, seeds: Sequence[int], output_directory: Path, config_options: Sequence[str]
) -> dict[str, list[float]]:
    """Train a config once for each seed, unless that run is finished.

    Args:
        config_path: The config file.
        seeds: The values of `randomness.seed`.
        output_directory: The parent of the run directories.
        config_options: Overrides as `KEY=VALUE`.

    Returns:
        For each evaluation domain, the final mIoU of each seed.
    """
    domain_mious = defaultdict(list)
    for seed in seeds:
        run_directory = output_directory / f"{config_path.stem}_seed{seed}"
        if not is_run_finished(run_directory):
            command = build_dalab_command("train", config_path, "--work-dir", run_directory, "--resume")
            command += ["--cfg-options", f"randomness.seed={seed}", *config_options]
            subprocess.run(command, check=True, stdout=sys.stderr)
        for domain, scores in read_run_metrics(run_directory)["domains"].items():
            domain_mious[domain].append(scores["mIoU"])
    return dict(domain_mious)


def format_mious(mious: Sequence[float]) -> str:
    """Return the values with one decimal, separated by commas."""
    return ", ".join(f"{miou:.1f}" for miou in mious)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("work_dirs/accuracy"))
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    rows = []
    for config_path in arguments.configs:
        domain_mious = measure_domain_mious(
            config_path, arguments.seeds, arguments.out, arguments.cfg_options
        )
        for domain, mious in domain_mious.items():
            rows.append([config_path.stem, domain, f"{statistics.mean(mious):.1f}", format_mious(mious)])
    print_table("mIoU of the last step", ["config", "domain", "mean", "seeds"], rows)


if __name__ == "__main__":
    main()
