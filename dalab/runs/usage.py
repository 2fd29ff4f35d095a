"""The time and memory that a run used."""

import re
from contextlib import suppress
from pathlib import Path

import torch

from ..io.schemas.base import read_json
from ..io.schemas.runs import UsageRecord
from ..utils.device import describe_hardware, get_peak_memory
from ..utils.files import write_json

RESET_PEAK_RSS = "5"  # see /proc/pid/clear_refs in proc(5)


def reset_peak_memory() -> None:
    """Restart the peak memory measurement of the GPU and, on Linux, of the process."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text(RESET_PEAK_RSS)


def _measure_peak_memory() -> int:
    """Return the peak in bytes since `reset_peak_memory`."""
    if not torch.cuda.is_available():
        # `ru_maxrss` would also count the peak of the parent process, which cannot be reset.
        with suppress(OSError):
            if match := re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes()):
                return 1024 * int(match[1])
    return get_peak_memory()


class ResourceUsage(UsageRecord):
    """The content of `usage.json`."""

    @classmethod
    def measure(cls, seconds: float, steps: int, previous: "ResourceUsage | None" = None) -> "ResourceUsage":
        """Return the usage of this process, added to the `previous` starts of the same run."""
        previous = previous or cls(steps=0, seconds=0, peak_bytes=0, hardware="")
        return cls(
            steps=previous.steps + steps,
            seconds=previous.seconds + seconds,
            peak_bytes=max(previous.peak_bytes, _measure_peak_memory()),
            hardware=describe_hardware(),
        )

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump())

    @classmethod
    def read(cls, path: Path) -> "ResourceUsage | None":
        """Return the record in `path`, or None if the file does not exist."""
        return read_json(path, cls) if path.exists() else None
