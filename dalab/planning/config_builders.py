"""Building the configs of `fit` and `distill` from their templates in `configs/_base_`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..io.classes import ClassSet
from ..models.backbones.foundation import describe_encoder
from ..models.building import has_pretrained_weights
from ..runs.config import get_shipped_config_directory, load_config
from .budget import TOKEN_CELL_SIZE

Options = dict[str, Any]
FIT_BATCH_SIZES = {"labelled": 6, "unlabelled": 2}  # over all streams of the kind
FIT_CROP_SIZE = (16 * TOKEN_CELL_SIZE, 16 * TOKEN_CELL_SIZE)
DISTILLATION_BATCH_SIZE = 4  # over all streams


def _generate_names(prefix: str, count: int) -> list[str]:
    return [prefix] if count == 1 else [f"{prefix}{number}" for number in range(1, count + 1)]


def _join_streams(config: Config, uses_class_mix: dict[str, bool]) -> None:
    """Put the named streams into the one objective's pass, each later one with or without ClassMix."""
    objective = config.learner.objectives.joint
    objective.stream, *other_names = uses_class_mix
    joins = {
        name: {"type": "Join", "stream": name, "class_mix": uses_class_mix[name]} for name in other_names
    }
    objective.views = {**joins, **objective.views}


def build_fit_config(classes: ClassSet, encoder: str, options: Options) -> Config:
    """Return the config of `fit` for the pretrained `encoder`, with dotted `options` and without data."""
    backbone, preprocessor = describe_encoder(encoder)
    config = Config.fromfile(get_shipped_config_directory() / "_base_/fit.py")
    model = {"backbone": {**backbone, "cell": TOKEN_CELL_SIZE}, "data_preprocessor": preprocessor}
    config.merge_from_dict({"model": model})
    config.classes = classes.to_json()
    return load_config(config, options)


def add_fit_datasets(
    config: Config,
    labelled: Sequence[Options],
    unlabelled: Sequence[Options],
    validation: Sequence[Options],
    view_counts: Sequence[int],
) -> None:
    """Add a stream for each training dataset, and a domain for each validation dataset.

    With separate streams, a dozen real frames weigh as much as a thousand rendered ones.

    Args:
        labelled, unlabelled, validation: The `RoadScenes` options of each dataset.
        view_counts: The views to encode of each labelled and then each unlabelled dataset.
    """
    config.streams = {}
    uses_class_mix = {}
    remaining_view_counts = iter(view_counts)
    for kind, datasets in (("labelled", labelled), ("unlabelled", unlabelled)):
        for name, dataset in zip(_generate_names(kind, len(datasets)), datasets, strict=True):
            config.streams[name] = {
                "type": "EncodedStream",
                "dataset": dataset,
                "views": next(remaining_view_counts),
                "crop_size": FIT_CROP_SIZE,
                "batch_size": math.ceil(FIT_BATCH_SIZES[kind] / len(datasets)),
            }
            uses_class_mix[name] = kind == "unlabelled"
    _join_streams(config, uses_class_mix)
    config.domains = dict(zip(_generate_names("validation", len(validation)), validation, strict=True))


def build_distillation_config(classes: ClassSet, student: Options, options: Options) -> Config:
    """Return the config of `distill` for the model `student`, with dotted `options` and without data."""
    config = Config.fromfile(get_shipped_config_directory() / "_base_/distill.py")
    config.model = student
    config.classes = classes.to_json()
    if not has_pretrained_weights(student):  # a random backbone needs the full rate and running statistics
        config.optim_wrapper.pop("paramwise_cfg")
        config.learner.update(freeze=None, freeze_from=0)
    return load_config(config, options)


def get_pseudo_labelled_paths(directory: Path, source_index: int) -> dict[str, str]:
    """Return the `images` and `labels` options of one source's frames in a run's `taught` directory."""
    return {kind: str(directory.resolve() / str(source_index) / kind) for kind in ("images", "labels")}


def add_pseudo_labelled_streams(
    config: Config, directory: Path, source_count: int, scale: Sequence[int] | None
) -> None:
    """Add a stream for each source whose frames the teacher has labelled into `directory`."""
    config.streams = {
        name: {
            "dataset": {**get_pseudo_labelled_paths(directory, index), "scale": scale},
            "sampler": {"type": "ClassUniformSampling", "share": 0.8},
            "crop_size": (224, 224),
            "zoom": (0.75, 1.5),
            "batch_size": max(2, DISTILLATION_BATCH_SIZE // source_count),
        }
        for index, name in enumerate(_generate_names("taught", source_count))
    }
    _join_streams(config, dict.fromkeys(config.streams, True))


def use_encoded_streams(config: Config, view_counts: Sequence[int], cell_size: float) -> None:
    """Train only the head, on the cached tokens of a frozen encoder, which leaves time for larger batches.

    Args:
        view_counts: The views to encode of each stream.
        cell_size: The image pixels along a token's side.
    """
    config.optim_wrapper = {"optimizer": {**config.optim_wrapper.optimizer, "weight_decay": 0.05}}
    config.learner.update(freeze=None, freeze_from=0)
    for view in config.learner.objectives.joint.views.values():
        view.pop("class_mix", None)  # a token is too coarse to follow an object's boundary
    crop_side = cell_size * max(8, round(160 / cell_size))
    for stream, view_count in zip(config.streams.values(), view_counts, strict=True):
        del stream["sampler"]
        stream.update(
            type="EncodedStream",
            views=view_count,
            crop_size=(crop_side, crop_side),
            batch_size=stream.batch_size * 3 // 2,
        )
