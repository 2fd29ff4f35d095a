"""Reading and writing the safetensors files of a run."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from ..io.schemas.base import FORMAT_VERSION, parse_json
from ..io.schemas.runs import TensorMetadata
from ..io.weights import load_state_dict_strict, read_checkpoint, strip_prefix
from ..utils.errors import InputError
from ..utils.files import preserve_default_mode, write_atomically
from .class_order import reorder_classifier_weights

METADATA_KEY = "dalab"


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], backup_path: Path | None = None, **metadata: object
) -> None:
    """Write a safetensors file, which replaces `path` only once it is complete and on disk.

    Args:
        backup_path: Receives the file that is replaced.
        metadata: Fields of `TensorMetadata`.
    """
    record = TensorMetadata.model_validate({"format": FORMAT_VERSION, **metadata})
    header = {"format": "pt", METADATA_KEY: record.model_dump_json(by_alias=True, exclude_unset=True)}
    contiguous_tensors = {
        key: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for key, value in tensors.items()
    }
    try:
        with (
            write_atomically(path, durable=True, backup_path=backup_path) as temporary_path,
            preserve_default_mode(temporary_path),
        ):
            save_file(contiguous_tensors, temporary_path, header)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot write {path}: {error}. Free disk space, and continue from the last checkpoint "
            "with `resume`."
        ) from error


def is_valid_checkpoint(path: Path) -> bool:
    """Return whether `path` exists and is not truncated."""
    try:
        # safetensors reports any file that it cannot open as missing. `open` raises the real error, so
        # that a file that is only temporarily unreadable is not discarded.
        with path.open("rb"), safe_open(path, "pt"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False


def read_tensor_metadata(path: Path) -> TensorMetadata:
    """Return the metadata that `write_tensors` stored, or the defaults for any other file."""
    stored_text = "{}"
    if path.suffix == ".safetensors":
        try:
            with safe_open(path, "pt") as file:
                stored_text = (file.metadata() or {}).get(METADATA_KEY, stored_text)
        except (OSError, SafetensorError, ValueError) as error:
            raise InputError(f"Cannot load the weights {path}: {error}") from error
    return parse_json(stored_text, TensorMetadata, path)


def load_segmentor_weights(
    segmentor: nn.Module, path: Path, class_names: list[str], allow_new_classes: bool = False
) -> None:
    """Load `segmentor` from a model file, a training checkpoint or an MMSegmentation checkpoint.

    Args:
        class_names: The class of each output channel of `segmentor`. If the file names its classes, they
            are mapped to these by name.
        allow_new_classes: Accept a file of other classes. A class that it lacks keeps its initial weights.

    Raises:
        InputError: The file's tensors or classes do not match.
    """
    metadata = read_tensor_metadata(path)
    checkpoint = read_checkpoint(path)
    weights = strip_prefix(checkpoint.weights, metadata.predictor_prefix)
    stored_names = metadata.class_names or checkpoint.class_names
    if stored_names and stored_names != class_names:
        weights = reorder_classifier_weights(
            segmentor, weights, stored_names, class_names, path, allow_new_classes
        )
    # Auxiliary heads are unused in prediction and a teacher has none, so the file may lack them.
    auxiliary_weights = {
        key: value for key, value in segmentor.state_dict().items() if key.startswith("auxiliary_head.")
    }
    load_state_dict_strict(segmentor, auxiliary_weights | weights, path)
