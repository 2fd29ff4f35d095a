"""`dalab demo`."""

import re
from collections.abc import Mapping
from pathlib import Path

from mmengine.config import Config
from PIL import Image

from ..datasets import RoadScenes, scenes
from ..evaluation import Report
from ..evaluation.domains import predict_frame
from ..inference.loading import build_predictor
from ..inference.predictor import Predictor
from ..io.class_loading import load_classes
from ..io.classes import ClassSet
from ..io.output_directory import STATE_DIRECTORY_NAME, OutputDirectory, list_file_names
from ..io.schemas.outputs import OutputRecord
from ..runs.config import get_shipped_config_directory, load_config
from ..utils.console import message_console
from ..utils.errors import InputError
from ..visualization.grids import draw_image_grid
from .train import train

# By directory name, the rendering style and the scene seeds. No scene is in two datasets.
DEMO_DATASETS = {
    "source": ("simulated", range(300)),
    "target": ("dusk", range(1000, 1300)),
    "simulated": ("simulated", range(2000, 2060)),
    "dusk": ("dusk", range(3000, 3060)),
}
CONFIG_NAMES = {"source only": "source_only", "adapted": "dacs"}
COMPARISON_NAME = "comparison.png"
COMPARISON_ROW_COUNT = 4
METRICS_NAME = "metrics.json"
LEGACY_MARKER = ".dalab-demo"  # version 0.1.0 wrote it, and no record
LEGACY_FILE_PATTERN = re.compile(r"data/\w+/\w+/\d{5}_000\.(png|npy|json)|comparison\.png|metrics\.json")


def demo(out: str | Path = "work_dirs/demo", steps: int | None = None, seed: int = 0) -> Report:
    """Train on generated street scenes, with and without domain adaptation to unlabelled dusk frames.

    Args:
        out: The directory for the data, both runs and `comparison.png`. An earlier demo there is replaced.
        steps: The iterations of each run; by default the configs'.
        seed: The random seed of both runs.

    Returns:
        Both models' scores on both domains.
    """
    output = OutputDirectory(out, "demo")
    with output.lock():
        _write_datasets(output)
        domain_scores = {}
        predictors = {}
        for title, config_name in CONFIG_NAMES.items():
            config = _build_config(config_name, output.path / "data", steps, seed)
            run_directory = output.path / config_name
            run_report = train(config, run_directory, overwrite=True)
            domain_scores.update(
                {f"{domain}: {title}": scores for domain, scores in run_report.domains.items()}
            )
            classes = load_classes(config.classes)
            predictors[title] = build_predictor(config, classes, run_directory)
        with output.write_file(COMPARISON_NAME) as path:
            _draw_comparison(output.path / "data/dusk", classes, predictors).save(path)
        report = Report(dict(sorted(domain_scores.items(), key=lambda item: item[0].partition(":")[0])))
        with output.write_file(METRICS_NAME) as path:
            report.write_json(path)
    return report


def _write_datasets(output: OutputDirectory) -> None:
    """Generate the scenes in `data/`, if the directory is empty or holds an earlier demo."""
    if output.read_record() is None:
        if (output.path / LEGACY_MARKER).exists():
            output.adopt_files(
                filter(LEGACY_FILE_PATTERN.fullmatch, list_file_names(output.path, output.path))
            )
        elif any(path.name != STATE_DIRECTORY_NAME for path in output.path.iterdir()):
            raise InputError(f"{output.path} holds something other than a demo. Choose another `out`.")
    own_names = output.list_files()
    output.check_replaceable([*own_names, COMPARISON_NAME, METRICS_NAME])
    message_console.print(f"Generating street scenes in {output.path / 'data'}")
    output.begin_staging(OutputRecord(command="demo", entries=(COMPARISON_NAME,)))
    for name, (style, seeds) in DEMO_DATASETS.items():
        scenes.write_scenes(output.staging_directory / "data" / name, style, seeds)
    output.commit(stale_names=[name for name in own_names if name.startswith("data/")])


def _build_config(config_name: str, data_directory: Path, steps: int | None, seed: int) -> Config:
    config = load_config(get_shipped_config_directory() / f"demo/{config_name}.py", {"randomness.seed": seed})
    if steps is not None:
        config.merge_from_dict({"train_cfg.max_iters": steps})
    dataset_keys = {f"streams.{name}.dataset": name for name, stream in config.streams.items() if stream}
    dataset_keys.update({f"domains.{name}": name for name in config.domains})
    for key, name in dataset_keys.items():
        for kind in ("images", "labels"):
            config.merge_from_dict({f"{key}.{kind}": str(data_directory / name / kind)})
    return config


def _draw_comparison(directory: Path, classes: ClassSet, predictors: Mapping[str, Predictor]) -> Image.Image:
    dataset = RoadScenes(classes, images=directory / "images", labels=directory / "labels")
    rows = []
    for index in range(COMPARISON_ROW_COUNT):
        sample = dataset.load(index)
        row = {"dusk frame": sample["image"], "label": sample["label"]}
        for title, predictor in predictors.items():
            row[title] = predict_frame(predictor, sample).cpu().numpy()
        rows.append(row)
    return Image.fromarray(draw_image_grid(rows, classes))
