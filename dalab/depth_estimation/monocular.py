"""Monocular depth models of the Hugging Face Hub."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..io.depth import scale_relative_depth
from ..ops.precision import autocast
from ..utils.errors import InputError, check_choice

DEFAULT_DEPTH_MODEL = "depth-anything/Depth-Anything-V2-Small-hf"  # Apache-2.0, unlike the larger variants
MIN_DEPTH_METRES = 0.01
METRIC_MODEL_TYPES = {"depth_pro", "glpn", "tipsv2_dpt", "zoedepth"}
MIDAS_BACKBONE_TYPES = {None, "beit", "bit", "swin", "swinv2", "vit"}  # None is DPT's built-in ViT
UNSUPPORTED_MODEL_TYPES = {
    "chmv2": "predicts canopy height and not depth",
    "prompt_depth_anything": "needs a depth sensor's map as a prompt, without which its offset is unknown",
}
OUTPUT_KEY = "dalab_depth_output"  # in a model's config.json, it overrides what the model type implies
IS_METRIC_BY_OUTPUT = {"metres": True, "inverse": False}


def predicts_metres(config: Any, location: str | Path) -> bool:
    """Return True for a model that predicts depth in metres, and False for inverse depth up to a factor.

    Args:
        config: The model's `transformers` config.
        location: The model's name, for error messages.

    Raises:
        InputError: The model predicts neither, or its config does not determine which.
    """
    declared_output = getattr(config, OUTPUT_KEY, None)
    if declared_output is not None:
        return check_choice(IS_METRIC_BY_OUTPUT, str(declared_output), f"{OUTPUT_KEY} in {location}:")
    model_type = config.model_type
    if model_type in UNSUPPORTED_MODEL_TYPES:
        raise InputError(
            f"{location} has the model type '{model_type}', which {UNSUPPORTED_MODEL_TYPES[model_type]}. "
            f"Set `model` to a monocular depth model, such as {DEFAULT_DEPTH_MODEL}."
        )
    if model_type in METRIC_MODEL_TYPES or getattr(config, "depth_estimation_type", None) == "metric":
        return True
    if model_type == "depth_anything":
        return False
    if model_type == "dpt":
        # Two families share this type: MiDaS (Intel/dpt-*), and DINOv2's metric heads for KITTI and NYU.
        backbone_type = getattr(config.backbone_config, "model_type", None)
        if backbone_type in MIDAS_BACKBONE_TYPES:
            return False
        if backbone_type == "dinov2" and config.add_projection:
            return True
    raise InputError(
        f"Cannot tell whether {location}, of the model type '{model_type}', predicts depth or inverse depth. "
        f'Add "{OUTPUT_KEY}": "metres" or "{OUTPUT_KEY}": "inverse" to config.json in a local copy of '
        "the model, and give that directory as `model`."
    )


class HubDepthEstimator:
    """A `transformers` depth model. Code in the model's repository is never executed.

    Args:
        location: A hub name or a directory.
        dtype: The autocast precision.
    """

    def __init__(self, location: str | Path, device: torch.device, dtype: torch.dtype) -> None:
        from transformers import AutoImageProcessor, AutoModelForDepthEstimation

        try:
            self.processor = AutoImageProcessor.from_pretrained(location, trust_remote_code=False)
            model, loading_info = AutoModelForDepthEstimation.from_pretrained(
                location, trust_remote_code=False, output_loading_info=True
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot load the depth model {location}: {str(error).splitlines()[0]}\n"
                "To estimate depth without a download, use `right`, `learn` or `labels`."
            ) from error
        # DPT has one unused residual unit, which its published weights may lack.
        missing_keys = [key for key in loading_info["missing_keys"] if "layers.0.residual_layer1" not in key]
        if missing_keys:
            raise InputError(
                f"{location} is not a trained depth model: it lacks weights such as {missing_keys[0]}."
            )
        self.is_metric = predicts_metres(model.config, location)
        self.model = model.to(device).eval()
        self.device = device
        self.dtype = dtype

    @torch.no_grad()
    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Return the (H, W) float32 inverse depth of an (H, W, 3) uint8 RGB image."""
        inputs = self.processor(images=image, input_data_format="channels_last", return_tensors="pt")
        with autocast(self.dtype, self.device):
            outputs = self.model(**inputs.to(self.device))
        outputs.predicted_depth = outputs.predicted_depth.float()
        # ZoeDepth pads its input, and needs the original size to remove the padding.
        size_parameter = "source_sizes" if self.model.config.model_type == "zoedepth" else "target_sizes"
        (result,) = self.processor.post_process_depth_estimation(
            outputs, **{size_parameter: [image.shape[:2]]}
        )
        prediction = result["predicted_depth"].cpu().numpy()
        if self.is_metric:
            return 1 / np.maximum(prediction, MIN_DEPTH_METRES)
        return scale_relative_depth(prediction)
