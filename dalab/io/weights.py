"""Reading weights without running code from them, and checking that they match a module."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlparse
from urllib.request import urlretrieve

import torch
from mmengine.logging import print_log
from mmengine.runner.checkpoint import CheckpointLoader, get_external_models, get_torchvision_models
from safetensors.torch import load_file
from torch import Tensor, nn

from ..utils.console import message_console
from ..utils.errors import InputError, check_choice
from ..utils.files import write_atomically
from .torch_files import read_torch_file

StateDict = dict[str, Tensor]
HUB_FILE_NAMES = ("model.safetensors", "pytorch_model.bin")  # in order of preference
WEIGHT_SUFFIXES = (".pth", ".pt", ".bin", ".safetensors")
SAFE_LOADER_SCHEME = "dalab-checked://"


class Checkpoint(NamedTuple):
    """A state dict, and the class names that an MMSegmentation checkpoint stores with it, if any."""

    weights: StateDict
    class_names: list[str] | None


def _download_url(url: str) -> Path:
    file_name = f"{hashlib.sha1(url.encode()).hexdigest()[:8]}-{Path(urlparse(url).path).name}"
    path = Path(torch.hub.get_dir(), "checkpoints", file_name)
    if not path.exists():
        message_console.print(f"Downloading {url}")
        with write_atomically(path) as temporary_path:
            urlretrieve(url, temporary_path)  # unlike torch.hub, it detects a truncated download
    return path


def _fetch_hub_file(repository: str, *names: str) -> Path:
    """Return the first of `names` that the repository has. A cached file needs no network access."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    for name in names:
        if isinstance(cached_path := try_to_load_from_cache(repository, name), str):
            return Path(cached_path)
    for name in names[:-1]:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(repository, name))
    return Path(hf_hub_download(repository, names[-1]))


def _is_hub_name(location: str) -> bool:
    path = Path(location).expanduser()
    is_local_path = path.parent.exists() or path.suffix in WEIGHT_SUFFIXES
    return bool(re.fullmatch(r"[\w-]+/[\w.-]+", location)) and not is_local_path


def locate_weights(location: str) -> Path:
    """Return the local file for `location`, which is as for `read_weights`. Downloads it if necessary."""
    path = Path(location).expanduser()
    if path.is_dir():
        candidates = [path / name for name in HUB_FILE_NAMES]
        return next(filter(Path.exists, candidates), candidates[0])
    scheme, _, name = location.partition("://")
    if scheme in ("open-mmlab", "torchvision"):
        model_urls = get_external_models() if scheme == "open-mmlab" else get_torchvision_models()
        return _download_url(check_choice(model_urls, name, f"{scheme} model"))
    if scheme in ("http", "https"):
        return _download_url(location)
    return _fetch_hub_file(location, *HUB_FILE_NAMES) if _is_hub_name(location) else path


def locate_sibling_file(location: str, name: str) -> Path:
    """Return the file `name` of the directory or Hugging Face repository `location`."""
    path = Path(location).expanduser()
    if path.is_dir() or not _is_hub_name(location):
        return path / name
    return _fetch_hub_file(location, name)


def _get_nested_value(content: Any, *keys: str) -> Any:
    for key in keys:
        content = content.get(key) if isinstance(content, Mapping) else None
    return content


def _get_class_names(content: Any) -> list[str] | None:
    """Return the class names in the `meta` of a checkpoint of MMSegmentation 1.x or 0.x."""
    for keys in (("dataset_meta", "classes"), ("CLASSES",)):
        names = _get_nested_value(content, "meta", *keys)
        if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
            return list(names)
    return None


def read_checkpoint(location: str | Path) -> Checkpoint:
    """Read the tensors at `location`, as `read_weights` does, with the class names stored beside them."""
    try:
        path = locate_weights(str(location))
        if path.suffix == ".safetensors":
            return Checkpoint(load_file(path), None)
        content = read_torch_file(path)
    except Exception as error:  # a damaged pickle can raise any exception, and so can a download
        raise InputError(f"Cannot load the weights {location}: {error}") from error
    class_names = _get_class_names(content)
    for wrapper_key in ("state_dict", "model"):
        if isinstance(_get_nested_value(content, wrapper_key), Mapping):
            content = content[wrapper_key]
    if not isinstance(content, Mapping):
        raise InputError(f"{location} holds no state dict.")
    weights = {
        str(key).removeprefix("module."): value for key, value in content.items() if isinstance(value, Tensor)
    }
    return Checkpoint(weights, class_names)


def read_weights(location: str | Path) -> StateDict:
    """Read the state dict of a file, a directory, a URL, a Hugging Face name or an MMEngine zoo name."""
    return read_checkpoint(location).weights


def strip_prefix(weights: StateDict, prefix: str) -> StateDict:
    """Return the tensors whose key starts with `prefix`, without it, or `weights` if there are none."""
    stripped = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
    return stripped or weights


def _raise_key_errors(location: object, **keys_by_error: list[str]) -> None:
    errors = [f"{len(keys)} {error}, such as {keys[0]}" for error, keys in keys_by_error.items() if keys]
    if errors:
        raise InputError(f"The weights {location} do not fit the model. Tensors: {'; '.join(errors)}.")


def _find_misshapen_keys(expected: StateDict, weights: StateDict) -> list[str]:
    return [key for key in expected if key in weights and weights[key].shape != expected[key].shape]


def load_state_dict_strict(module: nn.Module, weights: StateDict, location: object) -> None:
    """Load `weights` into `module`. A missing, unexpected or misshapen tensor raises `InputError`.

    Args:
        location: The origin of `weights`, for messages.
    """
    expected = module.state_dict()
    _raise_key_errors(
        location,
        missing=[key for key in expected if key not in weights and not key.endswith("num_batches_tracked")],
        unexpected=[key for key in weights if key not in expected],
        misshapen=_find_misshapen_keys(expected, weights),
    )
    module.load_state_dict(weights)
    print_log(f"Loaded all {len(weights)} tensors of {type(module).__name__} from {location}", "current")


def _get_required_parameters(module: nn.Module) -> StateDict:
    """Return the parameters that pretrained weights must contain.

    Pretrained weights may lack output norms, and position embeddings are resized on loading.
    """
    return {key: value for key, value in module.named_parameters() if value.ndim > 1 and "pos" not in key}


def check_weights_loaded(module: nn.Module, weights: StateDict, location: object) -> None:
    """Raise `InputError` unless every required parameter of `module` equals a tensor of `weights`.

    This verifies a load by a library that renames tensors and skips those that it cannot find.
    """

    def is_loaded(parameter: Tensor) -> bool:
        candidates = (tensor for tensor in weights.values() if tensor.shape == parameter.shape)
        return any(torch.equal(tensor.to(parameter), parameter) for tensor in candidates)

    required = _get_required_parameters(module)
    _raise_key_errors(location, missing=[key for key, value in required.items() if not is_loaded(value)])


@CheckpointLoader.register_scheme(prefixes=SAFE_LOADER_SCHEME)
def _load_checkpoint_safely(filename: str, map_location: Any = None) -> dict[str, StateDict]:
    return {"state_dict": read_weights(filename.removeprefix(SAFE_LOADER_SCHEME))}


def guard_pretrained(model: nn.Module) -> None:
    """Make each `Pretrained` initialiser in `model` safe and strict. Call it before `init_weights`.

    By default, MMEngine unpickles whatever the file holds, and continues if no key in it matched.
    The modules still load their own weights, since some resize position embeddings while doing so.
    """
    for module in model.modules():
        init_cfg = getattr(module, "init_cfg", None)  # MMEngine's convention, also on plain torch modules
        for initialiser in init_cfg if isinstance(init_cfg, list) else [init_cfg]:
            # Some backbones load a `checkpoint` whatever the initialiser's type.
            location = initialiser.get("checkpoint") if initialiser else None
            if initialiser and location and not location.startswith(SAFE_LOADER_SCHEME):
                _check_pretrained_weights(module, location, initialiser.get("prefix"))
                initialiser["checkpoint"] = SAFE_LOADER_SCHEME + location


def _check_pretrained_weights(module: nn.Module, location: str, prefix: str | None) -> None:
    weights = read_weights(location)
    if prefix:
        weights = strip_prefix(weights, prefix.rstrip(".") + ".")
    required = _get_required_parameters(module)
    _raise_key_errors(
        location,
        missing=[key for key in required if key not in weights],
        misshapen=_find_misshapen_keys(required, weights),
    )
    names = [name for name, _ in module.named_parameters()]
    loaded_count = sum(name in weights for name in names)
    print_log(
        f"Loading {loaded_count} of {len(names)} tensors of {type(module).__name__} from {location}",
        "current",
    )
