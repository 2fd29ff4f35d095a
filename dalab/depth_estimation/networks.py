"""Loading a monocular depth network, and training one on footage by view synthesis."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from ..inference.loading import build_predictor, get_input_scale
from ..inference.model_hash import compute_model_hash
from ..io.clips import Clip, read_first_frame
from ..io.content_hash import compute_files_hash
from ..io.depth import scale_relative_depth
from ..io.images import downscale_to_area, rescale_image
from ..io.output_directory import OutputDirectory
from ..io.schemas.outputs import OutputRecord
from ..learning.view_synthesis import DEPTH_CLASSES, compute_relative_depth
from ..runs.run_directory import RunDirectory
from ..utils.device import get_default_device, resolve_precision
from ..utils.errors import InputError
from .monocular import HubDepthEstimator

TRAINING_PIXEL_COUNT = 416 * 128
LEGACY_UNFINISHED_MARKER = ".unfinished"  # version 0.1.0 kept the footage's path in it, in the run directory


def load_depth_network(model: str | Path) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from an (H, W, 3) RGB image to its (H, W) inverse depth.

    Args:
        model: A hub name, a directory with such a model, or the run directory of a depth network.
    """
    if not RunDirectory(model).description_path.exists():
        device = get_default_device()
        return HubDepthEstimator(model, device, resolve_precision("auto", device))
    config, classes = RunDirectory(model).read()
    if classes.names != DEPTH_CLASSES:
        raise InputError(f"{model} predicts classes, not depth. Give its predictions as `labels` instead.")
    predictor = build_predictor(config, classes, model)
    scale = get_input_scale(config)

    def estimate_depth(image: np.ndarray) -> np.ndarray:
        logits = predictor.predict_logits(rescale_image(image, scale))
        inverse_depth = compute_relative_depth(logits)[0, 0].cpu().numpy()
        return cv2.resize(scale_relative_depth(inverse_depth), image.shape[1::-1])

    return estimate_depth


class DepthTraining:
    """The state of `dalab depth`'s training run in `out/network`, which continues after an interruption.

    A record identifies the footage from the start of training until the last map is written. Only the main
    process calls the methods that read or write it.

    Args:
        source: The footage, as the user gave it.
    """

    def __init__(self, source: Path, clips: Sequence[Clip], out: Path) -> None:
        self.source = source
        self.clips = clips
        self.run_directory = out / "network"
        self.output = OutputDirectory(out, "depth-network")
        self._footage_hash: str | None = None
        if source.resolve() in self.run_directory.resolve().parents:
            raise InputError(
                f"With `learn`, `out` must be outside {source}, or its files would count as footage."
            )
        if not any(clip.video or len(clip.files) > 1 for clip in clips):
            raise InputError(f"`learn` needs a video or a directory of its frames, which {source} is not.")

    def build_config_options(self, steps: int | None) -> dict[str, object]:
        """Return the config overrides that train on whole frames of about `TRAINING_PIXEL_COUNT` pixels."""
        height, width = downscale_to_area(read_first_frame(self.clips).image, TRAINING_PIXEL_COUNT).shape[:2]
        options: dict[str, object] = {
            "streams.video.dataset.images": str(self.source),
            "streams.video.dataset.scale": (width, height),
            "streams.video.crop_size": (height // 8 * 8, width // 8 * 8),
        }
        if steps:
            options["train_cfg.max_iters"] = steps
        return options

    def is_interrupted(self) -> bool:
        """Return whether an earlier call trained on the same footage, and did not write all its maps."""
        if self._footage_hash is None:
            self._footage_hash = compute_files_hash(
                path for clip in self.clips for path in clip.files.values()
            )
        record = self.output.read_record()
        if record:
            return record.input_hash == self._footage_hash
        marker = self.run_directory / LEGACY_UNFINISHED_MARKER
        return marker.is_file() and marker.read_bytes() == bytes(self.source.resolve())

    def begin(self, overwrite: bool) -> bool:
        """Record the footage, and return whether training must replace the run, as opposed to resuming it."""
        has_run = RunDirectory(self.run_directory).description_path.exists()
        if self.is_interrupted():
            # The record has the hash of the network to replace. If it is still there, start again.
            record = self.output.read_record()
            return bool(record and record.model_hash and record.model_hash == self._hash_network())
        if has_run and not overwrite:
            raise InputError(
                f"{self.run_directory} holds a network. Give it as `model`, or replace it with `overwrite`."
            )
        replaced_hash = self._hash_network() if has_run else None
        record = OutputRecord(command="depth", input_hash=self._footage_hash, model_hash=replaced_hash)
        with self.output.lock():
            self.output.begin(record)
        return has_run

    def _hash_network(self) -> str | None:
        try:
            return compute_model_hash(self.run_directory)
        except InputError:  # the run has no weights yet
            return None

    def finish(self) -> None:
        """Remove the record, once every map is written."""
        self.output.resolve_name(f"network/{LEGACY_UNFINISHED_MARKER}").unlink(missing_ok=True)
        with self.output.lock():
            self.output.clear()
