"""Device selection, precision and memory."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .errors import InputError, check_choice

PRECISIONS = {"auto": None, "float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def has_cpu_bfloat16() -> bool:
    """Return whether the CPU has native bfloat16 instructions. False if torch is too old to tell."""
    return hasattr(torch.cpu, "_is_avx512_bf16_supported") and torch.cpu._is_avx512_bf16_supported()


def get_peak_memory() -> int:
    """Return the peak bytes of GPU tensors or, without a GPU, the process's peak RSS (0 on Windows)."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    if sys.platform == "win32":
        return 0
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def describe_hardware() -> str:
    """Return the GPU's name or, without a GPU, the CPU thread count."""
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"CPU, {torch.get_num_threads()} thread(s)"


def get_default_device() -> torch.device:
    """Return the current CUDA device, or the CPU if there is none."""
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def resolve_precision(precision: str, device: torch.device) -> torch.dtype:
    """Return the dtype of a key of `PRECISIONS`. 'auto' is the narrowest that `device` supports natively."""
    dtype = check_choice(PRECISIONS, precision, "precision")
    if dtype is not None:
        return dtype
    if device.type != "cuda":
        return torch.bfloat16 if has_cpu_bfloat16() else torch.float32
    major_capability = torch.cuda.get_device_capability(device)[0]
    if major_capability >= 8:
        return torch.bfloat16
    return torch.float16 if major_capability == 7 else torch.float32


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is an allocation failure of Python, or of torch on the CPU or a GPU."""
    is_cpu_allocation = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return is_cpu_allocation or isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)


@contextmanager
def translate_oom_error(operation: str, advice: str) -> Iterator[None]:
    """Convert an out-of-memory error in the block to an `InputError`.

    Args:
        operation: The subject of the message, such as "A training step".
        advice: A sentence that names the options to reduce.
    """
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise InputError(f"{operation} ran out of memory. {advice}") from error
        raise
