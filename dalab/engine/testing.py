"""Evaluating stored weights on the domains of a config."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config
from mmengine.dist import is_main_process

from ..datasets import RoadScenes, prepare_datasets
from ..evaluation import Report
from ..evaluation.domains import score_domain
from ..evaluation.output_files import check_submission_output
from ..evaluation.submission import write_submission
from ..inference.loading import build_predictor, get_input_scale
from ..io.class_loading import load_classes
from ..io.classes import ClassSet
from ..runs.config import get_enabled_entries
from ..runs.run_directory import RunDirectory
from ..utils.distributed import translate_distributed_errors
from ..utils.errors import InputError
from .data import build_dataset, build_domains

SUBMISSION_OPTIONS = ("root", "scale", "depth", "depth_format")  # taken from the config's Cityscapes domain


def _find_run_scale(config: Config, checkpoint: Path) -> Sequence[int] | None:
    """Return the scale at which the run of `checkpoint` predicts or, for other weights, a run of `config`."""
    run = RunDirectory(checkpoint if checkpoint.is_dir() else checkpoint.parent)
    is_run_file = checkpoint in (run.path, run.model_path, run.checkpoint_path, run.previous_checkpoint_path)
    return get_input_scale(
        run.read_description().config if is_run_file and run.description_path.is_file() else config
    )


def _build_submission_dataset(
    config: Config, classes: ClassSet, default_scale: Sequence[int] | None
) -> RoadScenes:
    domains = get_enabled_entries(config, "domains").values()
    cityscapes: dict = next((domain for domain in domains if domain.get("name") == "cityscapes"), {})
    options = {key: cityscapes[key] for key in SUBMISSION_OPTIONS if key in cityscapes}
    return build_dataset(
        config,
        classes,
        {"name": "cityscapes", "split": "test", "labelled": False, "scale": default_scale, **options},
    )


def evaluate_checkpoint(config: Config, checkpoint: Path, submission_path: Path | None = None) -> Report:
    """Score `checkpoint` on every domain of `config`. A domain without a `scale` gets the run's.

    Args:
        submission_path: Also predict Cityscapes' test split into this zip file.
    """
    if not get_enabled_entries(config, "domains"):
        raise InputError("The config has no `domains` to score.")
    classes = load_classes(config.classes)
    run_scale = _find_run_scale(config, checkpoint)
    domains = build_domains(config, classes, run_scale)
    if submission_path:
        check_submission_output(submission_path)
    test_split = _build_submission_dataset(config, classes, run_scale) if submission_path else None
    predictor = build_predictor(config, classes, checkpoint)
    prepare_datasets(list(domains.values()))
    with translate_distributed_errors():
        report = Report({name: score_domain(predictor, domain)[0] for name, domain in domains.items()})
    if submission_path and test_split is not None and is_main_process():
        write_submission(predictor, test_split, submission_path)
    return report
