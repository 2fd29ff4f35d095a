"""Measuring the duration of a call."""

import statistics
import time
from collections.abc import Callable


def measure_median_time(
    function: Callable[[], object],
    min_call_count: int = 3,
    warmup_call_count: int = 1,
    min_seconds: float = 0,
) -> float:
    """Return the median wall-clock seconds of a call of `function`.

    Args:
        min_call_count: The minimum number of timed calls.
        warmup_call_count: The number of initial calls to discard, in which libraries select their kernels.
        min_seconds: The minimum total duration of the timed calls.
    """
    durations: list[float] = []
    while (
        len(durations) < warmup_call_count + min_call_count
        or sum(durations[warmup_call_count:]) < min_seconds
    ):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations[warmup_call_count:])
