"""Identifying a stored model by its content."""

from pathlib import Path

from ..io.content_hash import compute_json_hash
from ..runs.run_directory import RunDirectory
from ..utils.files import compute_file_hash
from .loading import get_input_scale
from .onnx_model import is_onnx_path


def compute_model_hash(location: str | Path) -> str:
    """Return a hash of what determines the predictions of a run directory or an exported file.

    That is the weights, the model's config, its default scale, and the class names and ids. Paths,
    modification times and display colours do not count.
    """
    weights_hash = compute_file_hash(RunDirectory.find_weights(location))
    if is_onnx_path(location):
        return weights_hash
    config, classes = RunDirectory(location).read()
    settings = [config["model"], config.get("fast"), get_input_scale(config)]
    return compute_json_hash([weights_hash, settings, classes.names, classes.ids])
