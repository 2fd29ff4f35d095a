"""Accuracy of `dalab fit` on the three CamVid protocols, and of `dalab select` against random selection.

    python -m benchmarks.fit dusk few sim --minutes 1 3 10
    python -m benchmarks.fit few --minutes 10 --no-unlabelled
    python -m benchmarks.fit select --minutes 1

Each fit runs through the command line with an empty cache, and never reads the evaluation frames.
Finished runs in `--out` are reused.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import dalab
from benchmarks.common import (
    Row,
    build_dalab_command,
    create_argument_parser,
    is_run_finished,
    print_table,
    read_run_metrics,
)
from dalab.datasets import RoadScenes
from dalab.io.masks import write_label
from dalab.runs.config import load_config

SELECTION_TRIAL_COUNT = 3
SELECTED_FRAME_COUNT = 12


def export_dataset(dataset_config: Mapping[str, Any], directory: Path) -> list[Path]:
    """Write a dataset as plain files with CamVid's classes, unless `directory` exists.

    Returns:
        The image directory and, if the dataset is labelled, the label directory.
    """
    dataset = RoadScenes("camvid", **dataset_config)
    image_directory = directory / "images"
    label_directory = directory / "labels"
    if not directory.exists():
        image_directory.mkdir(parents=True)
        for index, frame in enumerate(dataset.frames):
            maps = dataset.load(index)
            if dataset.scale:
                Image.fromarray(maps["image"]).save(image_directory / f"{frame.name}.png", compress_level=1)
            else:
                (image_directory / frame.image.name).symlink_to(frame.image.resolve())
            if dataset.labelled:
                write_label(label_directory / f"{frame.name}.png", maps["label"], dataset.classes)
    return [image_directory, label_directory] if dataset.labelled else [image_directory]


def measure_fit(run_directory: Path, arguments: Sequence[object], evaluation_paths: Sequence[Path]) -> Row:
    """Run `dalab fit` unless its result is stored, and return the run's name, wall time and mIoU.

    Args:
        run_directory: The command's `--out`.
        arguments: Its other arguments, except `--classes`.
        evaluation_paths: The image and label directories to score.
    """
    result_path = run_directory / "measured.json"
    if not result_path.exists():
        command = build_dalab_command(
            "fit", *arguments, "--classes", "camvid", "--out", run_directory, "--overwrite"
        )
        with tempfile.TemporaryDirectory() as cache_directory:
            environment = os.environ | {"DALAB_CACHE": cache_directory}
            start_time = time.monotonic()
            subprocess.run(command, check=True, stdout=sys.stderr, env=environment)
            seconds = time.monotonic() - start_time
        image_directory, label_directory = evaluation_paths
        prediction_directory = run_directory / "predicted"
        dalab.predict(run_directory, image_directory, prediction_directory, overwrite=True)
        report = dalab.score(prediction_directory / "labels", label_directory, "camvid")
        result_path.write_text(json.dumps({"seconds": seconds, **report.to_json()}))
    result = json.loads(result_path.read_text())
    return [run_directory.name, f"{result['seconds']:.0f}", f"{result['mIoU']:.1f}"]


def measure_labelled_only(fit_directory: Path, evaluation_paths: Sequence[Path]) -> Row:
    """Retrain a finished fit's config, with the same labelled views and steps but no unlabelled stream."""
    run_directory = fit_directory.with_name(f"{fit_directory.name}_labelled_only")
    if not is_run_finished(run_directory):
        config = load_config(fit_directory / "config.json")
        image_directory, label_directory = evaluation_paths
        scale = config.streams.unlabelled.dataset.scale
        config.domains = dict(
            scored=dict(images=str(image_directory), labels=str(label_directory), scale=scale)
        )
        config.streams.unlabelled = None
        config.learner.objectives.joint.views.unlabelled = None
        dalab.train(config, run_directory, resume=True)
    return [run_directory.name, "-", f"{read_run_metrics(run_directory)['mIoU']:.1f}"]


def measure_protocol(protocol: str, arguments: argparse.Namespace) -> list[Row]:
    """Fit the data of `camvid/<protocol>_best_r18.py` once for each time budget."""
    config = load_config(f"camvid/{protocol}_best_r18.py")
    data_directory = arguments.out / "data"
    labelled_paths, unlabelled_paths = (
        export_dataset(stream.dataset, data_directory / f"{protocol}_{stream_name}")
        for stream_name, stream in config.streams.items()
    )
    domain = "development" if arguments.development else next(iter(config.domains))
    evaluation_paths = export_dataset(config.domains[domain], data_directory / f"{protocol}_{domain}")
    suffix = "_development" if arguments.development else ""
    rows = []
    for minutes in arguments.minutes:
        run_directory = arguments.out / f"{protocol}_{minutes:g}min{suffix}"
        fit_arguments = [
            "--labelled",
            *labelled_paths,
            "--unlabelled",
            *unlabelled_paths,
            "--minutes",
            minutes,
        ]
        rows.append(measure_fit(run_directory, fit_arguments, evaluation_paths))
        if arguments.no_unlabelled:
            rows.append(measure_labelled_only(run_directory, evaluation_paths))
    return rows


def select_frames(frame_names: Sequence[str], seed: int, data_directory: Path) -> dict[str, Path]:
    """Sample a pool of 80% of `frame_names`, and choose 12 frames from it at random and with `dalab.select`.

    Returns:
        The frame list file of each strategy, 'random' and 'select'.
    """
    pool = np.random.default_rng(seed).permutation(frame_names)[: len(frame_names) * 4 // 5]
    pool_list_path = data_directory / f"pool{seed}.txt"
    pool_list_path.write_text("\n".join(pool))
    random_list_path = data_directory / f"random{seed}.txt"
    random_list_path.write_text("\n".join(pool[:SELECTED_FRAME_COUNT]))
    selected_list_path = data_directory / f"chosen{seed}/selected.txt"
    if not selected_list_path.exists():
        pool_config = dict(name="camvid", split="train", subset=pool_list_path, labelled=False)
        [image_directory] = export_dataset(pool_config, data_directory / f"pool{seed}")
        dalab.select(image_directory, SELECTED_FRAME_COUNT, selected_list_path.parent)
    return {"random": random_list_path, "select": selected_list_path}


def measure_selection(arguments: argparse.Namespace) -> list[Row]:
    """Fit randomly and actively selected frames of CamVid's `train` split, for the first time budget."""
    data_directory = arguments.out / "data"
    frame_names = [frame.name for frame in RoadScenes("camvid", "camvid", "train").frames]
    split = "val" if arguments.development else "test"
    evaluation_paths = export_dataset(dict(name="camvid", split=split), data_directory / split)
    rows = []
    for seed in range(SELECTION_TRIAL_COUNT):
        for strategy, list_path in select_frames(frame_names, seed, data_directory).items():
            dataset_config = dict(name="camvid", split="train", subset=list_path)
            labelled_paths = export_dataset(dataset_config, data_directory / f"{strategy}{seed}")
            fit_arguments = ["--labelled", *labelled_paths, "--minutes", arguments.minutes[0], "--seed", seed]
            run_directory = arguments.out / f"{strategy}{seed}_{split}"
            rows.append(measure_fit(run_directory, fit_arguments, evaluation_paths))
    return rows


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("jobs", nargs="+", choices=["dusk", "few", "sim", "select"])
    parser.add_argument("--minutes", nargs="+", type=float, default=[10], help="The time budgets.")
    parser.add_argument(
        "--no-unlabelled", action="store_true", help="Also train each config without its unlabelled stream."
    )
    parser.add_argument("--development", action="store_true", help="Score the development frames instead.")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/fit"))
    arguments = parser.parse_args()
    rows = []
    for job in arguments.jobs:
        rows += measure_selection(arguments) if job == "select" else measure_protocol(job, arguments)
    print_table("dalab fit", ["run", "seconds", "mIoU"], rows)


if __name__ == "__main__":
    main()
