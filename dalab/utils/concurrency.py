"""Overlapping file decoding with computation."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
U = TypeVar("U")

MAX_THREAD_COUNT = 16
# A shorter job is mostly Python code, so threads would only contend for the GIL.
MIN_THREADED_JOB_SECONDS = 0.002


def prefetch_items(items: Iterator[T]) -> Iterator[T]:
    """Yield `items` while a background thread computes the next one. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        item = pool.submit(next, items, None).result()
        while item is not None:
            next_item = pool.submit(next, items, None)
            yield item
            item = next_item.result()


def map_in_threads(function: Callable[[T], U], items: Iterable[T]) -> Generator[U, None, None]:
    """Yield `function(item)` for each item, in order, using a thread pool while the calls are slow.

    `items` is consumed lazily, at most one item more than the thread count ahead of the results.
    """
    thread_count = min(MAX_THREAD_COUNT, torch.get_num_threads())
    last_job_seconds = MIN_THREADED_JOB_SECONDS
    pending: deque[Future[U]] = deque()

    def run_timed_job(item: T) -> U:
        nonlocal last_job_seconds
        start_time = time.perf_counter()
        result = function(item)
        last_job_seconds = time.perf_counter() - start_time
        return result

    with ThreadPoolExecutor(thread_count) as pool:
        for item in items:
            if last_job_seconds < MIN_THREADED_JOB_SECONDS:
                while pending:
                    yield pending.popleft().result()
                yield run_timed_job(item)
                continue
            pending.append(pool.submit(run_timed_job, item))
            while pending and (len(pending) > thread_count or pending[0].done()):
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
