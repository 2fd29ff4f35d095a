"""Process group initialisation and collective operations."""

import atexit
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed
from mmengine.dist import get_world_size, init_dist, is_distributed

from .errors import InputError

T = TypeVar("T")

# One process may work alone for hours while the others wait. A terminated process is detected at once.
COLLECTIVE_TIMEOUT = timedelta(days=7)
DEFAULT_INIT_TIMEOUT_SECONDS = 1800
DEFAULT_MASTER_PORT = 29500
SLURM_VARIABLES = {"RANK": "SLURM_PROCID", "WORLD_SIZE": "SLURM_NTASKS", "LOCAL_RANK": "SLURM_LOCALID"}
COMMUNICATION_ERROR_KEYWORDS = ("gloo", "nccl", "by peer")


def _set_environment_from_slurm(port: int | None) -> None:
    """Set the environment variables that `init_process_group` reads, from Slurm's."""
    for torch_variable, slurm_variable in SLURM_VARIABLES.items():
        os.environ[torch_variable] = os.environ[slurm_variable]
    os.environ["MASTER_PORT"] = str(port or os.environ.get("MASTER_PORT", DEFAULT_MASTER_PORT))
    if "MASTER_ADDR" not in os.environ:
        command = ["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]]
        os.environ["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]


def _destroy_process_group() -> None:
    if is_distributed():
        torch.distributed.destroy_process_group()


def is_under_torchrun() -> bool:
    """Return whether the environment has a WORLD_SIZE above 1."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def init_distributed(config: Any = None) -> None:
    """Initialise the default process group, unless it exists or there is no launcher.

    Args:
        config: A config with MMEngine's `launcher` and `env_cfg.dist_cfg`. Under torchrun, the launcher
            defaults to 'pytorch'.
    """
    config = config or {}
    launcher = config.get("launcher", "none")
    options = config.get("env_cfg", {}).get("dist_cfg", {})
    if launcher == "none" and is_under_torchrun():
        launcher = "pytorch"  # otherwise each process would run the whole job in the same directory
    if launcher == "none" or is_distributed():
        return
    try:
        if torch.cuda.is_available():
            init_dist(launcher, **options)
        else:  # MMEngine's launchers require GPUs
            if launcher == "slurm":
                _set_environment_from_slurm(options.get("port"))
            timeout = timedelta(seconds=options.get("timeout", DEFAULT_INIT_TIMEOUT_SECONDS))
            torch.distributed.init_process_group("gloo", timeout=timeout)
    except (KeyError, ValueError, RuntimeError, subprocess.SubprocessError) as error:
        raise InputError(
            f"Cannot initialise the process group with `launcher` '{launcher}': {error!r}. Check that this "
            "launcher started the process, that the port is free, and that all processes or none have a GPU."
        ) from error
    # The group's threads abort the process if they outlive the interpreter.
    atexit.register(_destroy_process_group)


@contextmanager
def translate_distributed_errors() -> Iterator[None]:
    """Convert a communication failure in the block to an `InputError`."""
    try:
        yield
    except RuntimeError as error:
        is_communication_error = any(word in str(error).lower() for word in COMMUNICATION_ERROR_KEYWORDS)
        if get_world_size() == 1 or not is_communication_error:
            raise
        raise InputError(
            f"Another process of the job has ended or is unreachable. Saved files are intact. ({error})"
        ) from error


@cache
def _get_cpu_group(default_group: object) -> Any:
    """Return a Gloo group with `COLLECTIVE_TIMEOUT`, whose collectives do not synchronise with a GPU.

    Args:
        default_group: The cache key, so that a new default group gets a new CPU group.
    """
    return torch.distributed.new_group(backend="gloo", timeout=COLLECTIVE_TIMEOUT)


def all_gather_object(value: T) -> list[T]:
    """Return the `value` of every process, in rank order. It must be picklable."""
    values = [value] * get_world_size()
    if len(values) > 1:
        with translate_distributed_errors():
            torch.distributed.all_gather_object(values, value, _get_cpu_group(torch.distributed.group.WORLD))
    return values


def all_gather_list(items: list[T]) -> list[T]:
    """Return the concatenated `items` of every process, in rank order."""
    return [item for shard in all_gather_object(items) for item in shard]


def synchronize_processes() -> None:
    """Block until every process has called this function."""
    all_gather_object(None)


def all_reduce_max(value: int) -> int:
    """Return the maximum of `value` over all processes. It is cheap enough to call in every step."""
    tensor = torch.tensor(value)
    if get_world_size() > 1:
        group = _get_cpu_group(torch.distributed.group.WORLD)
        torch.distributed.all_reduce(tensor, torch.distributed.ReduceOp.MAX, group)
    return int(tensor)


def all_reduce_mean(tensors: list[torch.Tensor]) -> None:
    """Replace each tensor in place by its mean over all processes, with a single all-reduce."""
    if get_world_size() == 1 or not tensors:
        return
    flattened = torch.cat([tensor.reshape(-1) for tensor in tensors]).div_(get_world_size())
    torch.distributed.all_reduce(flattened)
    means = flattened.split([tensor.numel() for tensor in tensors])
    for tensor, mean in zip(tensors, means, strict=True):
        tensor.copy_(mean.view(tensor.shape))
