"""Running the stages of a recipe, from the first that is not finished."""

import json
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import is_main_process
from mmengine.registry import DefaultScope

from ..engine.building import construct_learner
from ..engine.data import TrainingData, build_stream_dataset, build_training_domains
from ..engine.runner import run_training
from ..evaluation import Report
from ..io.class_loading import load_classes
from ..io.clips import build_clips
from ..io.schemas.label_set import read_label_set_manifest
from ..models.building import strip_pretrained_weights, takes_depth
from ..runs.config import get_enabled_entries, require_config_keys, serialize_config
from ..runs.resume import check_config_resumes, check_content_resumes
from ..runs.run_directory import RunDirectory
from ..runs.run_output import RunOutput, list_data_paths
from ..runs.usage import ResourceUsage, reset_peak_memory
from ..utils.console import message_console
from ..utils.errors import InputError, check_choice, prefix_config_errors
from ..utils.registry import check_options
from .stages import TrainingStage, plan_stages

PseudoLabelFunction = Callable[..., object]  # with the signature of `dalab.pseudo_label`


@dataclass(frozen=True)
class LabelStageOptions:
    """The `label` key of a stage: the `stream` to label, and options of `dalab.pseudo_label`."""

    models: Sequence[str]
    stream: str = "target"
    zooms: Sequence[float] = (1.0,)
    flip: bool = False
    threshold: float = 0.0
    keep: float = 0.5


def _get_label_options(stage: TrainingStage) -> LabelStageOptions:
    options = stage.label_options or {}
    check_options(LabelStageOptions, options)
    return LabelStageOptions(**options)


def _get_label_job_options(stage: TrainingStage) -> dict[str, Any]:
    """Return the arguments of `dalab.pseudo_label` that a label set records."""
    options = _get_label_options(stage)
    return {
        "zooms": options.zooms,
        "flip": options.flip,
        "threshold": options.threshold,
        "keep": options.keep,
        "scale": stage.config.streams[options.stream].dataset.get("scale"),
    }


def _validate_stage(stage: TrainingStage, stage_directories: Collection[Path]) -> None:
    """Raise the errors that would otherwise stop the recipe only when it reaches `stage`."""
    config = stage.config
    classes = load_classes(config.classes)
    streams = get_enabled_entries(config, "streams")
    if stage.label_options is not None:
        check_choice(streams, _get_label_options(stage).stream, "stream")
        if takes_depth(config.model):
            raise InputError("a stage cannot label with an RGB-D model, since its label set holds no depth.")
        return
    for name, stream in streams.items():
        image_directory = Path(stream.get("dataset", {}).get("images", ""))
        if not any(parent in stage_directories for parent in image_directory.parents):
            build_stream_dataset(config, classes, name)
    build_training_domains(config, classes)
    is_labelled = {name: stream.dataset.get("labelled", True) for name, stream in streams.items()}
    with DefaultScope.overwrite_default_scope("mmseg"):
        construct_learner(
            strip_pretrained_weights(config.model), config.get("learner", {}), classes, is_labelled
        )


def _is_started(stage: TrainingStage) -> bool:
    if stage.label_options is not None:
        return read_label_set_manifest(stage.directory) is not None
    return RunDirectory(stage.directory).description_path.exists()


def _is_finished(stage: TrainingStage) -> bool:
    if stage.label_options is not None:
        manifest = read_label_set_manifest(stage.directory)
        return manifest is not None and manifest.complete
    run = RunDirectory(stage.directory)
    if not run.metrics_path.exists():
        return False
    return (
        get_enabled_entries(run.read()[0], "train_cfg").get("max_iters") == stage.config.train_cfg.max_iters
    )


def _check_labels_resume(stage: TrainingStage) -> None:
    """Compare only the options, since the manifest's fingerprint changes when the run is copied."""
    manifest = read_label_set_manifest(stage.directory)
    if manifest is None:
        return
    for key, value in json.loads(json.dumps(_get_label_job_options(stage))).items():
        stored_value = manifest.job.get(key)
        if value not in (None, stored_value):
            raise InputError(
                f"its labels were made with other {key}: {stored_value}, not {value}. "
                "Start a new run with `overwrite`."
            )


def _check_stages_resume(stages: Sequence[TrainingStage]) -> None:
    """Raise `InputError` unless `stages` continue what is stored in their directories."""
    for index, stage in enumerate(stages):
        with prefix_config_errors(f"stages.{stage.name}"):
            if stage.label_options is None:
                check_config_resumes(
                    RunDirectory(stage.directory),
                    serialize_config(stage.config),
                    load_classes(stage.config.classes),
                    needs_checkpoint=stage is stages[-1],
                )
            else:
                _check_labels_resume(stage)
            if any(map(_is_started, stages[index + 1 :])) and not _is_finished(stage):
                raise InputError(
                    "later stages used its result, so it cannot train further. "
                    "Start a new run with `overwrite`."
                )


def _check_finished_stage_data(stage: TrainingStage) -> None:
    run = RunDirectory(stage.directory)
    if stage.label_options is None and run.read_description().content_hashes:
        data = TrainingData(stage.config, load_classes(stage.config.classes))
        check_content_resumes(run, data.content_hashes)


def _run_label_stage(stage: TrainingStage, output: RunOutput, pseudo_label: PseudoLabelFunction) -> None:
    """Label a stream's frames with the mean prediction of the stage's models."""
    start_time = time.perf_counter()
    options = _get_label_options(stage)
    dataset = build_stream_dataset(stage.config, load_classes(stage.config.classes), options.stream)
    files = {}
    for frame in dataset.frames:
        # A video is labelled whole, under the prefix of its frames' names.
        name = frame.name.rpartition("/")[0] + "/" if frame.in_video else frame.name
        files[name] = frame.image
    job_options = _get_label_job_options(stage)
    pseudo_label(options.models, build_clips(files), stage.directory, radius=0, overlay=False, **job_options)
    if is_main_process():
        usage = ResourceUsage.measure(time.perf_counter() - start_time, steps=0)
        usage.write(RunDirectory(stage.directory).usage_path)
    output.register_path(stage.directory)


def run_recipe(recipe: Config, overridden_keys: Collection[str], pseudo_label: PseudoLabelFunction) -> Report:
    """Validate all stages of `recipe`, run them, and return the scores of the last.

    Args:
        overridden_keys: As for `plan_stages`.
        pseudo_label: `dalab.pseudo_label`, for the stages that label.
    """
    require_config_keys(recipe, "work_dir")
    stages = plan_stages(recipe, overridden_keys)
    for stage in stages:
        with prefix_config_errors(f"stages.{stage.name}"):
            _validate_stage(stage, {other_stage.directory for other_stage in stages})
    output = RunOutput(
        recipe.work_dir,
        "train",
        load_classes(stages[-1].config.classes),
        stage_names=[stage.name for stage in stages[:-1] if stage.label_options is None],
        label_directories=[f"stages/{stage.name}" for stage in stages if stage.label_options is not None],
        data_paths=list_data_paths(serialize_config(recipe)),
        config_path=recipe.filename,
    )
    resume = bool(recipe.get("resume"))
    with output.open(
        resume,
        bool(recipe.get("overwrite")),
        lambda run: _check_stages_resume(plan_stages(recipe, overridden_keys, run)),
    ):
        stages = plan_stages(recipe, overridden_keys, output.directory)
        is_finished = [resume and stage is not stages[-1] and _is_finished(stage) for stage in stages]
        for index, stage in enumerate(stages):
            if is_main_process():
                status = ": finished before" if is_finished[index] else ""
                message_console.print(f"Stage {index + 1} of {len(stages)}, {stage.name}{status}")
            reset_peak_memory()
            if is_finished[index]:
                with prefix_config_errors(f"stages.{stage.name}"):
                    _check_finished_stage_data(stage)
            elif stage.label_options is not None:
                _run_label_stage(stage, output, pseudo_label)
            else:
                report = run_training(stage.config, output)
    return report
