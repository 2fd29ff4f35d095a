"""Every RGB-D segmentor against the RGB baseline, on generated low-light scenes with exact depth.

    python -m benchmarks.rgbd [--models swiftnet rfnet] [--seeds 0 1 2] [--out work_dirs/rgbd]

The configs of `configs/rgbd` get a quarter-width ResNet-18 with random weights, and one short schedule.
Tune hyperparameters on `development`, not on `test`. Finished runs in `--out` are reused.
"""

import statistics
from pathlib import Path
from typing import Any

from mmengine.config import Config

from benchmarks.accuracy import format_mious, measure_domain_mious
from benchmarks.common import create_argument_parser, print_table
from dalab.datasets import scenes
from dalab.runs.config import load_config

MODELS = ["swiftnet", "early_fusion", "fusenet", "rfnet", "esanet", "sagate", "depth_aware", "sconv"]
SPLIT_SEEDS = {"train": range(1000, 1300), "development": range(4000, 4060), "test": range(5000, 5100)}


def write_splits(data_directory: Path) -> None:
    """Write the scenes of each split, unless an earlier call has completed them."""
    marker_path = data_directory / "written"
    if marker_path.exists():
        return
    for split, seeds in SPLIT_SEEDS.items():
        scenes.write_scenes(data_directory / split, "dusk", seeds)
    marker_path.touch()


def build_dataset_config(split_directory: Path, with_depth: bool) -> dict[str, Any]:
    """Return the dataset options of one split of `write_splits`."""
    split_directory = split_directory.resolve()
    return {
        "images": str(split_directory / "images"),
        "labels": str(split_directory / "labels"),
        "depth": str(split_directory / "depth") if with_depth else False,
        "depth_format": "metres",
    }


def build_small_config(model: str, data_directory: Path) -> Config:
    """Return the config of `model` with the demo's encoder and schedule, scored with and without depth."""
    config = load_config(f"rgbd/{model}_r18.py")
    demo_config = load_config("demo/source_only.py")
    takes_depth = "encoder" in config.model.backbone
    encoder = demo_config.model.backbone
    config.model.backbone = {**config.model.backbone, "encoder": encoder} if takes_depth else encoder
    config.model.decode_head.update(in_channels=demo_config.model.decode_head.in_channels, channels=32)
    if model == "sconv":
        config.model.backbone.operator.channels = 16
    training_dataset = build_dataset_config(data_directory / "train", takes_depth)
    config.streams = {"source": {**demo_config.streams.source, "dataset": training_dataset}}
    config.domains = {}
    for split in ("test", "development"):
        config.domains[split] = build_dataset_config(data_directory / split, takes_depth)
        config.domains[f"{split}_no_depth"] = build_dataset_config(data_directory / split, with_depth=False)
    for key in ("classes", "optim_wrapper", "param_scheduler", "train_cfg"):
        config[key] = demo_config[key]
    return config


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("work_dirs/rgbd"))
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    data_directory = arguments.out / "data"
    write_splits(data_directory)
    rows = []
    for model in arguments.models:
        config_path = arguments.out / f"{model}.py"
        build_small_config(model, data_directory).dump(config_path)
        domain_mious = measure_domain_mious(
            config_path, arguments.seeds, arguments.out, arguments.cfg_options
        )
        cells = [f"{statistics.mean(mious):.1f} ({format_mious(mious)})" for mious in domain_mious.values()]
        rows.append([model, *cells])
    print_table("mIoU of the last step: mean (seeds)", ["model", *domain_mious], rows)


if __name__ == "__main__":
    main()
