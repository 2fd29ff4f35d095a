"""Reading the tensors and plain data of a `torch.save` file without running code from it.

MMEngine's checkpoints also hold objects, for which `torch.load(weights_only=True)` rejects the whole file.
The unpickler here imports and calls nothing that the file names, except the functions that rebuild a tensor.
"""

import pickle
import tarfile
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

TENSOR_REBUILD_FUNCTIONS = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_parameter")
ZIP_SIGNATURE = b"PK"


class _Placeholder(dict):
    """Replaces any other class or function that a pickle names, and the result of calling it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def _ignore_call(self, *args: Any) -> "_Placeholder":
        return _Placeholder()

    __call__ = __setstate__ = append = extend = add = _ignore_call
    __hash__ = object.__hash__  # type: ignore[assignment]


def _wrap_immutable(function: Callable[..., Any]) -> Any:
    """Return a callable for `function` that has no attribute that a pickle could set."""
    return type("ImmutableFunction", (), {"__slots__": (), "__call__": staticmethod(function)})()


class _Unpickler(pickle._Unpickler):
    """Extends the pure-Python unpickler, since the C one exhausts the memory on one large memo index."""

    def find_class(self, module: str, name: str) -> Any:
        """Return a new or immutable object, since a pickle can set the attributes of the result."""
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch._utils" and name in TENSOR_REBUILD_FUNCTIONS:
            return _wrap_immutable(getattr(torch._utils, name))
        return type("Placeholder", (_Placeholder,), {})


def read_torch_file(path: Path) -> Any:
    """Return the content of a `torch.save` file, with CPU tensors and a dict in place of any other object.

    Raises:
        ValueError: `path` is a TorchScript archive, or was not written by `torch.save`.
    """
    with path.open("rb") as file:
        signature = file.read(len(ZIP_SIGNATURE))
    if signature == ZIP_SIGNATURE:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise ValueError("it is a TorchScript program")
    elif signature[:1] != pickle.PROTO or tarfile.is_tarfile(path):  # torch would extract a tar archive
        raise ValueError("it was not written by torch.save")
    restricted_pickle = SimpleNamespace(
        __name__=__name__,
        Unpickler=_Unpickler,
        load=lambda file, **options: _Unpickler(file, **options).load(),
    )
    return torch.load(path, map_location="cpu", weights_only=False, pickle_module=restricted_pickle)
