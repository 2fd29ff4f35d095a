"""Building datasets, streams and the data loader from a config's `streams` and `domains`."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dist import get_dist_info, get_world_size
from mmseg.registry import DATASETS
from torch.utils.data import DataLoader, Sampler

from ..datasets import EncodedStream, MultiStreamDataset, RoadScenes, Stream, prepare_datasets
from ..datasets.leaks import check_no_leak
from ..evaluation.domains import check_domain
from ..inference.loading import get_input_scale
from ..inference.predictor import Predictor
from ..io.classes import ClassSet
from ..models.backbones.foundation import FoundationEncoder
from ..models.building import takes_depth, takes_hha
from ..runs.config import get_enabled_entries
from ..utils.errors import InputError, prefix_config_errors
from ..utils.registry import build_registered, check_options
from .signals import ignore_signals_in_worker

MAX_DEFAULT_WORKER_COUNT = 8


def build_dataset(config: Config, classes: ClassSet, options: Mapping[str, Any]) -> RoadScenes:
    """Build a `RoadScenes` from `options`, with the depth encoding that the config's model takes."""
    check_options(RoadScenes, options)
    if takes_depth(config.model) and options.get("depth") is None:
        raise InputError(
            "the model takes depth, but `depth` is not set. Set it to a directory, to True for the "
            "dataset's own depth, or to False for none."
        )
    return RoadScenes(classes, **options, hha=takes_hha(config.model))


def build_domains(
    config: Config, classes: ClassSet, default_scale: Sequence[int] | None
) -> dict[str, RoadScenes]:
    """Build the evaluation datasets. One without a `scale` key gets `default_scale`."""
    domains = {}
    for name, options in get_enabled_entries(config, "domains").items():
        with prefix_config_errors(f"domains.{name}"):
            fixed_options = {"labelled": True, "scale_labels": False}
            for option in fixed_options.keys() & options.keys():
                raise InputError(f"a domain takes no `{option}`, but it is {options[option]}.")
            domains[name] = build_dataset(
                config, classes, {"scale": default_scale, **options, **fixed_options}
            )
            check_domain(domains[name])
    return domains


def build_stream_dataset(config: Config, classes: ClassSet, stream_name: str) -> RoadScenes:
    """Build the dataset of `config.streams[stream_name]`."""
    options = config.streams[stream_name]
    with prefix_config_errors(f"streams.{stream_name}.dataset"):
        if "dataset" not in options:
            raise InputError(f"is missing; the stream has only {', '.join(options)}.")
        return build_dataset(config, classes, options["dataset"])


def build_training_domains(config: Config, classes: ClassSet) -> dict[str, RoadScenes]:
    """Build the evaluation datasets of a run. By default they have the scale at which the run predicts."""
    first_name = next(iter(get_enabled_entries(config, "domains")), None)
    if first_name is None:
        return {}
    with prefix_config_errors(f"domains.{first_name}"):
        run_scale = get_input_scale({"domains": config.domains})
    return build_domains(config, classes, run_scale)


class TrainingData:
    """The datasets and streams of a config.

    Attributes:
        datasets: The dataset of each stream.
        is_labelled: For each stream, whether it has labels.
        domains: The evaluation datasets.
    """

    def __init__(self, config: Config, classes: ClassSet) -> None:
        self.classes = classes
        self._stream_configs = get_enabled_entries(config, "streams")
        self.datasets = {name: build_stream_dataset(config, classes, name) for name in self._stream_configs}
        self.is_labelled = {name: dataset.labelled for name, dataset in self.datasets.items()}
        self.domains = build_training_domains(config, classes)
        self._is_prepared = False
        self._batches: MultiStreamDataset | None = None

    def prepare_datasets(self) -> None:
        """Check and cache every frame, and reject evaluation frames that are also trained on."""
        if self._is_prepared:
            return
        prepare_datasets([*self.datasets.values(), *self.domains.values()])
        check_no_leak(
            {f"streams.{name}": dataset for name, dataset in self.datasets.items()},
            {f"domains.{name}": dataset for name, dataset in self.domains.items()},
        )
        self._warn_of_unseen_classes()
        self._is_prepared = True

    @cached_property
    def content_hashes(self) -> dict[str, str]:
        """The content hash of each stream's frames, by its config key."""
        self.prepare_datasets()
        hashes = {f"streams.{name}": dataset.content_hash for name, dataset in self.datasets.items()}
        for name, options in self._stream_configs.items():
            if options.get("context"):  # the neighbouring frames of a `ClipStream`
                with prefix_config_errors(f"streams.{name}.context"):
                    context = RoadScenes(self.classes, **{**options["context"], "labelled": False})
                hashes[f"streams.{name}.context"] = context.content_hash
        return hashes

    def get_batches(self, predictor: Predictor, seed: int) -> MultiStreamDataset:
        """Return the batches of all streams, which the first call builds.

        Args:
            predictor: The student, whose frozen encoder computes the tokens of an `EncodedStream`.
        """
        if self._batches is None:
            self.prepare_datasets()
            streams = {name: self._build_stream(name) for name in self.datasets}
            for name, stream in streams.items():
                if isinstance(stream, EncodedStream):
                    with prefix_config_errors(f"streams.{name}"):
                        _encode_stream(stream, predictor)
            self._batches = MultiStreamDataset(streams, seed)
        return self._batches

    def _build_stream(self, name: str) -> Stream:
        with prefix_config_errors(f"streams.{name}"):
            config = {"type": "Stream", **self._stream_configs[name], "dataset": self.datasets[name]}
            return build_registered(DATASETS, config)

    def _warn_of_unseen_classes(self) -> None:
        pixel_counts = [dataset.class_pixels.sum(0) for dataset in self.datasets.values() if dataset.labelled]
        if not pixel_counts:
            return
        unseen_names = [self.classes.names[index] for index in np.flatnonzero(np.sum(pixel_counts, 0) == 0)]
        if unseen_names:
            warnings.warn(f"No labelled stream has a pixel of: {', '.join(unseen_names)}.", stacklevel=2)


def find_frozen_encoder(predictor: Predictor) -> FoundationEncoder | None:
    """Return the predictor's backbone if it is a frozen `FoundationEncoder`, whose tokens can be cached."""
    backbone = predictor.segmentor.backbone
    return backbone if isinstance(backbone, FoundationEncoder) and backbone.tune == "frozen" else None


def _encode_stream(stream: EncodedStream, predictor: Predictor) -> None:
    encoder = find_frozen_encoder(predictor)
    if encoder is None:
        raise InputError("an EncodedStream needs a frozen FoundationEncoder as the backbone.")
    stream.encode_views(predictor.compute_tokens, encoder.cell)


class BatchIndexSampler(Sampler[int]):
    """Yields this process's shard of the endless sequence of batch indices, from `start_step` on."""

    start_step = 0

    def __iter__(self) -> Iterator[int]:
        rank, world_size = get_dist_info()
        return iter(range(self.start_step * world_size + rank, sys.maxsize, world_size))

    def __len__(self) -> int:
        return sys.maxsize  # MMEngine reads it when it builds a scheduler


def build_loader(batches: MultiStreamDataset, worker_count: int | None, device: torch.device) -> DataLoader:
    """Build the training loader.

    Args:
        worker_count: By default, a GPU is fed by worker processes. A CPU gets none, since they would take
            cores from the step.
    """
    is_cuda = device.type == "cuda"
    if worker_count is None:
        cores_per_process = max(1, (os.cpu_count() or 1) // get_world_size())
        worker_count = min(MAX_DEFAULT_WORKER_COUNT, cores_per_process) if is_cuda else 0
    with prefix_config_errors("num_workers"):
        return DataLoader(
            batches,
            batch_size=None,
            sampler=BatchIndexSampler(),
            num_workers=worker_count,
            worker_init_fn=ignore_signals_in_worker,
            pin_memory=is_cuda,
            generator=torch.Generator(),  # so that the loader draws nothing from the step's generator
        )
