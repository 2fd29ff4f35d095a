"""The job of `dalab fit`: choosing the resolution and frames for a time limit, and training on them."""

import copy
import json
import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config

from ..datasets import RoadScenes
from ..datasets.validation import DatasetOptions, validate_datasets
from ..engine.data import TrainingData
from ..evaluation import Report
from ..evaluation.unlabelled import UNLABELLED_SAMPLE_COUNT
from ..inference.loading import load_encoder
from ..io.classes import ClassSet
from ..io.content_hash import compute_files_hash
from ..models.backbones.foundation import get_default_encoder
from ..runs.config import get_enabled_entries
from ..runs.resume import check_content_resumes
from ..runs.run_directory import RunDirectory
from ..runs.run_output import RunOutput, has_interrupted_replacement
from ..runs.usage import reset_peak_memory
from ..utils.console import message_console
from ..utils.errors import InputError, collect_errors, raise_errors
from ..utils.files import PathLike
from . import budget
from .config_builders import add_fit_datasets, build_fit_config
from .fit_controls import FitControls
from .timed import (
    TimeLimit,
    check_option_unchanged,
    check_paths_moved,
    read_stored_plan,
    resume_plan,
    train_steps,
    train_until,
)

READING_TIME_RATIO = 0.1  # for checking the labelled frames
FIXED_PLAN_FRAME_COUNT = 1000  # the labelled frames that a plan with `steps` checks, in place of that time
SAMPLE_FRAME_COUNT = 5
PATH_OPTIONS = ("images", "labels")
ENCODER_FILE_PATTERNS = ("config.json", "*.safetensors", "*.bin")


@dataclass(frozen=True)
class DatasetEstimate:
    """A dataset's size, and the (height, width) and mean reading time of a sample of its frames."""

    frame_count: int
    shapes: list[tuple[int, ...]]
    seconds_per_frame: float


def estimate_dataset(classes: ClassSet, options: DatasetOptions) -> DatasetEstimate:
    """Read a few frames of a dataset. Errors are ignored, since the validation that follows reports them."""
    frame_count = 1
    shapes: list[tuple[int, ...]] = []
    seconds = 0.0
    with collect_errors([]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dataset = RoadScenes(classes, **options, faults=[])
        frame_count = max(1, len(dataset))
        start_time = time.monotonic()
        for frame in dataset.frames[:: math.ceil(frame_count / SAMPLE_FRAME_COUNT)]:
            with collect_errors([]):
                shapes.append(dataset.read(frame)["image"].shape[:2])
        seconds = time.monotonic() - start_time
    return DatasetEstimate(frame_count, shapes or [(1, 1)], seconds / max(1, len(shapes)))


def _validate_data(
    classes: ClassSet, training: list[DatasetOptions], validation: list[DatasetOptions]
) -> None:
    findings, datasets = validate_datasets(classes, training, validation)
    raise_errors(findings.faults, max_listed_count=len(findings.faults))
    pixel_counts = np.concatenate([dataset.class_pixels for dataset in datasets]).sum(0)
    if np.count_nonzero(pixel_counts) < 2:
        raise InputError(
            f"The labels show only the class '{classes.names[pixel_counts.argmax()]}'. "
            "To learn what was left unmarked in an export, list a class named 'background'."
        )
    for message in findings.warnings:
        warnings.warn(message, stacklevel=2)


def _list_paths(datasets: Sequence[DatasetOptions]) -> list[str]:
    return [str(options[key]) for options in datasets for key in PATH_OPTIONS if key in options]


def _compute_encoder_hash(encoder: object) -> str | None:
    """Return the content hash of an encoder's directory, or None if `encoder` is not a directory."""
    if not isinstance(encoder, str | Path) or not Path(encoder).is_dir():
        return None
    return compute_files_hash(
        path for pattern in ENCODER_FILE_PATTERNS for path in sorted(Path(encoder).glob(pattern))
    )


def _limit_frames(
    options: DatasetOptions, estimate: DatasetEstimate, view_count: int, readable_count: float
) -> None:
    """Add a `subset` of evenly spaced frames to `options`, if there are too many to encode.

    Beyond `view_count`, up to `readable_count` labelled frames are kept, so that the stream can choose
    those with rare classes.
    """
    step = estimate.frame_count // int(max(view_count, readable_count if "labels" in options else 0))
    if step > 1:
        options["subset"] = {**options.get("subset", {}), "step": step}
    if view_count < estimate.frame_count:
        message_console.print(
            f"There is room for {view_count} of the {estimate.frame_count} frames in {options['images']}"
        )


@dataclass(frozen=True)
class FitJob:
    """The arguments of `dalab.fit`, with each dataset as its `RoadScenes` options."""

    labelled: list[DatasetOptions]
    unlabelled: list[DatasetOptions]
    validation: list[DatasetOptions]
    classes: ClassSet
    encoder: str | None
    seed: int
    controls: FitControls

    @property
    def training(self) -> list[DatasetOptions]:
        return [*self.labelled, *self.unlabelled]

    @cached_property
    def _encoder_hash(self) -> str | None:
        return _compute_encoder_hash(self.encoder)

    def run(self, output_path: PathLike, time_limit: TimeLimit, resume: bool, overwrite: bool) -> Report:
        """Train into the run directory `output_path`, and return the scores on `validation`."""
        if not self.labelled:
            raise InputError("`labelled` is empty. Give at least one pair of images and labels.")
        reset_peak_memory()
        data_paths = _list_paths([*self.training, *self.validation])
        output = RunOutput(output_path, "fit", self.classes, data_paths=data_paths)

        def check_resumable(run: RunDirectory) -> None:
            config = self._read_plan(run)
            if has_interrupted_replacement(output_path):  # the content decides which run continues
                check_content_resumes(run, TrainingData(config, self.classes).content_hashes)

        content_hashes = {"encoder": self._encoder_hash} if self._encoder_hash else {}
        with output.open(resume, overwrite, check_resumable):
            if output.directory.description_path.exists():
                return resume_plan(self._read_plan(output.directory), output)
            config, evaluation_seconds = self._plan_config(output.directory, time_limit)
            if self.controls.steps:
                return train_steps(self.controls.steps, config, output, content_hashes)
            report = train_until(
                time_limit.deadline - evaluation_seconds, config, self.classes, output, content_hashes
            )
        time_limit.warn_if_exceeded()
        return report

    def _read_plan(self, run: RunDirectory) -> Config:
        """Return the stored config of `run` with this job's paths, or raise if the job is another."""
        config = read_stored_plan(run, "fit", self.classes, self.seed)
        request = config.planned_by.fit
        streams = get_enabled_entries(config, "streams").values()
        domains = get_enabled_entries(config, "domains").values()
        for key, datasets, stored_datasets in (
            ("folders", self.training, [stream["dataset"] for stream in streams]),
            ("validation", self.validation, list(domains)),
        ):
            requested_datasets = request.get(key) or []
            check_paths_moved(run, key, _list_paths(requested_datasets), _list_paths(datasets))
            # The stored plan is JSON, in which the ids of a dict are strings.
            formats = json.loads(json.dumps([options.get("label_format") for options in datasets]))
            stored_formats = [options.get("label_format") for options in requested_datasets]
            check_option_unchanged(run, "label_format", stored_formats, formats)
            splits = [options.get("subset") for options in datasets]
            check_option_unchanged(
                run, "holdout", [options.get("subset") for options in requested_datasets], splits
            )
            for options, stored_options in zip(datasets, stored_datasets, strict=False):
                stored_options.update({name: options[name] for name in PATH_OPTIONS if name in options})
            request[key] = datasets
        for name, value in asdict(self.controls).items():
            check_option_unchanged(run, name, request.get(name), value)
        config.update(self.controls.build_init_options())  # a stored plan is read without `load_from`
        stored_encoder = request.get("encoder")
        if stored_encoder != self.encoder:
            # A run of dalab 0.1.0 has no hashes, so its encoder's directory is compared, if that remains.
            stored_hash = run.read_description().content_hashes.get("encoder")
            stored_hash = stored_hash or _compute_encoder_hash(stored_encoder)
            if stored_hash is None or stored_hash != self._encoder_hash:
                check_option_unchanged(run, "encoder", stored_encoder, self.encoder)
            request["encoder"] = self.encoder
            config.model.backbone.pretrained = self.encoder
        return config

    def _plan_config(self, run: RunDirectory, time_limit: TimeLimit) -> tuple[Config, float]:
        """Time the encoder and check the data. Return the config, and the seconds that evaluation needs."""
        training = copy.deepcopy(self.training)
        validation = copy.deepcopy(self.validation)
        training_estimates = [estimate_dataset(self.classes, options) for options in training]
        validation_estimates = [estimate_dataset(self.classes, options) for options in validation]
        config = self._build_config(run, time_limit)
        cost = budget.EncoderCost.measure(load_encoder(config.model), 64 if torch.cuda.is_available() else 24)
        config.model.decode_head.in_channels = len(config.model.backbone.blocks) * cost.width

        # Each domain's largest frame is also predicted before training.
        validation_frame_count = sum(estimate.frame_count + 1 for estimate in validation_estimates)
        evaluation_frame_count = 1 + (validation_frame_count or 2 * UNLABELLED_SAMPLE_COUNT)
        seconds = max(1.0, (1 - READING_TIME_RATIO) * time_limit.remaining_seconds)
        token_count, total_view_count = self._choose_resolution(
            cost, seconds, training_estimates[-1], evaluation_frame_count
        )
        sizes = [estimate.frame_count for estimate in training_estimates]
        labelled_count = len(self.labelled)
        view_counts = budget.allocate_views(total_view_count, sizes[:labelled_count], sizes[labelled_count:])
        for options, estimate, view_count in zip(training, training_estimates, view_counts, strict=True):
            options["scale"] = self.controls.scale or budget.compute_scale_for_tokens(
                estimate.shapes, token_count
            )
            affordable_count = READING_TIME_RATIO * seconds / max(estimate.seconds_per_frame, 1e-6)
            readable_count = FIXED_PLAN_FRAME_COUNT if self.controls.steps else affordable_count
            _limit_frames(options, estimate, view_count, readable_count / labelled_count)
        prediction_scale = training[-1]["scale"]
        for options in validation:
            options["scale"] = prediction_scale
        _validate_data(self.classes, training, validation)

        add_fit_datasets(
            config, training[:labelled_count], training[labelled_count:], validation, view_counts
        )
        message_console.print(
            f"Encoding {sum(view_counts)} views of about {prediction_scale[0]}x{prediction_scale[1]} "
            f"with {config.model.backbone.pretrained}"
        )
        evaluation_ratio = budget.compute_evaluation_time_ratio(
            cost, token_count, seconds, evaluation_frame_count
        )
        return config, seconds * evaluation_ratio

    def _choose_resolution(
        self, cost: budget.EncoderCost, seconds: float, target: DatasetEstimate, evaluation_frame_count: int
    ) -> tuple[int, int]:
        """Return the tokens in a frame and the views to encode, as far as `controls` leaves them open."""
        pixel_count = float(np.median(np.prod(target.shapes, 1)))
        if self.controls.scale:
            token_count = math.prod(self.controls.scale) // budget.TOKEN_CELL_SIZE**2
        elif self.controls.steps:
            token_count = budget.choose_fixed_token_count(pixel_count)
        else:
            return budget.choose_resolution(cost, seconds, pixel_count, evaluation_frame_count)
        if self.controls.steps:
            return token_count, budget.count_fixed_views(cost, token_count, self.controls.steps)
        return token_count, budget.count_affordable_views(cost, token_count, seconds, evaluation_frame_count)

    def _choose_encoder(self) -> str:
        init_encoder = self.controls.read_init_encoder()
        if init_encoder and self.encoder not in (None, init_encoder):
            raise InputError(
                f"`encoder` is {self.encoder}, but `init` has the weights of {init_encoder}. Give only one."
            )
        return init_encoder or self.encoder or get_default_encoder()

    def _build_config(self, run: RunDirectory, time_limit: TimeLimit) -> Config:
        """Return the config without data. Downloading the encoder does not count against `time_limit`."""
        request = {
            "folders": self.training,
            "validation": self.validation,
            "encoder": self.encoder,
            "minutes": time_limit.minutes,
            **self.controls.to_request(),
        }
        options = {"randomness.seed": self.seed, "work_dir": str(run.path), "planned_by": {"fit": request}}
        options.update(self.controls.build_init_options())
        download_start_time = time.monotonic()
        config = build_fit_config(self.classes, self._choose_encoder(), options)
        time_limit.exclude_time_since(download_start_time)
        return config
