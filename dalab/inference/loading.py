"""Building predictors from run directories, weights files and exported ONNX files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmseg.models import EncoderDecoder

from ..io.classes import ClassSet, match_class_order
from ..io.images import check_scale
from ..models import build_segmentor
from ..models.acceleration.config import AccelerationConfig
from ..models.acceleration.rewrites import cast_weights_once
from ..models.building import takes_depth, takes_hha
from ..runs.config import get_enabled_entries
from ..runs.run_directory import RunDirectory
from ..runs.tensor_files import load_segmentor_weights
from ..utils.device import get_default_device
from ..utils.errors import InputError, prefix_config_errors
from ..utils.logging import get_quiet_logger
from .onnx_model import OnnxModel, is_onnx_path
from .predictor import BasePredictor, ClassReorderingPredictor, Predictor
from .schedulers import build_video_predictor

DEPTH_PLANES_WITHOUT_HHA = 2  # inverse depth and its validity mask


def load_segmentor(
    config: Mapping[str, Any], classes: ClassSet, weights: str | Path | None
) -> EncoderDecoder:
    """Build `config["model"]` on the CPU, in evaluation mode.

    Args:
        config: A full config.
        classes: The classes that the model predicts.
        weights: A weights file, a run directory, or None for random weights.
    """
    weights_path = RunDirectory.find_weights(weights) if weights else None
    with DefaultScope.overwrite_default_scope("mmseg"):
        segmentor = revert_sync_batchnorm(
            build_segmentor(config["model"], len(classes), skip_pretrained=True)
        )
    if weights_path:
        load_segmentor_weights(segmentor, weights_path, classes.names)
    return segmentor.eval()


def build_predictor(config: Mapping[str, Any], classes: ClassSet, weights: str | Path | None) -> Predictor:
    """Return a predictor on the default device, accelerated as `config["fast"]` says but not compiled.

    The arguments are those of `load_segmentor`.
    """
    get_quiet_logger("dalab")
    with prefix_config_errors("fast"):
        acceleration = AccelerationConfig(**{**get_enabled_entries(config, "fast"), "compile": False})
    segmentor = load_segmentor(config, classes, weights).to(get_default_device())
    acceleration.apply(segmentor)
    predictor = Predictor.with_precision(segmentor, acceleration.precision)
    if predictor.dtype != torch.float32 and torch.__version__ >= "2.4":
        cast_weights_once(segmentor, predictor.dtype)
    return predictor


def load_encoder(model_config: Mapping[str, Any]) -> Predictor:
    """Return a predictor that only computes the tokens of the config's pretrained `FoundationEncoder`."""
    get_quiet_logger("dalab")
    unused_head = {"type": "FCNHead", "in_channels": 1, "channels": 1}
    with DefaultScope.overwrite_default_scope("mmseg"):
        segmentor = build_segmentor({**model_config, "decode_head": unused_head}, class_count=2)
    segmentor.backbone.init_weights()
    AccelerationConfig().apply(segmentor.to(get_default_device()).eval())
    return Predictor.with_precision(segmentor)


def get_input_scale(config: Mapping[str, Any]) -> Sequence[int] | None:
    """Return the `scale` of a run's first domain or, if it has no domain, of its last stream's dataset."""
    try:
        streams = reversed(get_enabled_entries(config, "streams").values())
        dataset_configs = [
            *get_enabled_entries(config, "domains").values(),
            *(stream["dataset"] for stream in streams),
        ]
        return check_scale(dataset_configs[0].get("scale") if dataset_configs else None)
    except (TypeError, KeyError, AttributeError) as error:
        raise InputError(f"The run's `streams` or `domains` are damaged: {error!r}") from error


class StoredModel:
    """A command's MODEL argument. Construction reads its description, and builds no network.

    Args:
        location: A run directory or an exported ONNX file.
        scale: The long and short side that images are rescaled to fit; by default the model's own.

    Attributes:
        exported: The ONNX file, or None for a run directory.
        config: The run's config. An ONNX file has none.
        takes_depth: Whether it is an RGB-D model.
        hha: Whether it also takes the HHA encoding of depth.
    """

    def __init__(self, location: str | Path, scale: Sequence[int] | None = None) -> None:
        scale = check_scale(scale)
        self.location = Path(location)
        self.exported = OnnxModel(self.location) if is_onnx_path(location) else None
        if self.exported:
            self.classes = self.exported.classes
            self.scale = scale or self.exported.scale
            self.takes_depth = self.exported.depth_planes > 0
            self.hha = self.exported.depth_planes > DEPTH_PLANES_WITHOUT_HHA
        else:
            self.config, self.classes = RunDirectory(location).read()
            self.scale = scale or get_input_scale(self.config)
            self.takes_depth = takes_depth(self.config["model"])
            self.hha = takes_hha(self.config["model"])

    def build_predictor(self, runtime: str | None = None) -> BasePredictor:
        """Build a single-frame predictor. `runtime` is a key of `RUNTIMES`, for an ONNX file only."""
        if self.exported:
            return self.exported.build_predictor(runtime)
        if runtime:
            raise InputError(
                f"`runtime` is '{runtime}', but only applies to ONNX files, and {self.location} is a run "
                "directory."
            )
        return build_predictor(self.config, self.classes, self.location)

    def build_video_predictor(
        self, runtime: str | None, schedule: str | None, update: str | Path | None = None, **options: Any
    ) -> BasePredictor:
        """Build a predictor for consecutive frames.

        Args:
            runtime: A key of `RUNTIMES`, for an ONNX file only.
            schedule: A key of `SCHEDULES`, or None to run the full network on every frame.
            update: For the schedule 'accel', a second stored model with the same class names in any order.
                It gets the frames at this model's scale.
            options: The scheduler's other options.
        """
        update_predictor = self._build_update_predictor(update) if update else None
        return build_video_predictor(
            self.build_predictor(runtime), schedule, update=update_predictor, **options
        )

    def _build_update_predictor(self, location: str | Path) -> BasePredictor:
        """Return a predictor of the model at `location` whose logits are in this model's class order."""
        update_model = StoredModel(location)
        if update_model.takes_depth:
            raise InputError(f"`update` must be an RGB model, but {location} takes depth.")
        class_indices = match_class_order(self.classes, update_model.classes)
        if class_indices is None:
            raise InputError(
                f"`update` must have the classes of {self.location}, {self.classes.names}, but {location} "
                f"has {update_model.classes.names}."
            )
        return ClassReorderingPredictor(update_model.build_predictor(), class_indices)
