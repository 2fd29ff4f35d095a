"""`dalab export`."""

from collections.abc import Sequence
from pathlib import Path

from ..deployment.onnx_export import check_onnx_output, export_onnx
from ..deployment.parity import ExportReport
from ..inference.loading import StoredModel
from ..inference.onnx_model import is_onnx_path
from ..utils.errors import InputError
from ..utils.optional import import_optional


def export(
    model: str | Path,
    onnx: str | Path,
    frames: str | Path | None = None,
    int8: bool = False,
    scale: Sequence[int] | None = None,
    fixed_size: bool = False,
    overwrite: bool = False,
) -> ExportReport:
    """Export a run's model to ONNX. The file is kept only if it gives the original's logits on real frames.

    Args:
        model: A run directory.
        onnx: The file to write.
        frames: An image, a video or a directory of them for the parity check; by default the run's own.
        int8: Quantise, calibrating on some of those frames, and report the loss on the others.
        scale: The long and short side that frames are rescaled to fit; by default the run's.
        fixed_size: Fix the input size to the first frame's, even if the network supports a dynamic size.
        overwrite: Replace `onnx` if it is an earlier export. Any other file is never replaced.

    Returns:
        Each runtime's agreement with the original model, which `rich` prints as a table.
    """
    path = Path(onnx)
    if is_onnx_path(model):
        raise InputError(f"The model to export must be a run directory, not the ONNX file {model}.")
    if not is_onnx_path(path):
        raise InputError(f"`onnx` must be a file name that ends in .onnx, not {path}.")
    stored_model = StoredModel(model, scale)
    for package in ("onnx", "onnxruntime", "onnxscript"):
        import_optional(package)
    check_onnx_output(path, overwrite)
    return export_onnx(stored_model, path, frames, int8, fixed_size)
