"""Validating and caching the datasets of a job before it starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from filelock import FileLock, Timeout

from ..io.cache import CacheWriter, get_cache_directory, get_frame_cache_directory
from ..utils.console import message_console
from .statistics import DatasetStatistics

LOCK_NOTICE_SECONDS = 5


@contextmanager
def open_cache_writer(needed_keys: set[str]) -> Iterator[CacheWriter]:
    """Lock the frame cache, and yield a writer that does not evict `needed_keys`."""
    directory = get_cache_directory()
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / "dalab.lock")
    try:
        held_lock = lock.acquire(timeout=LOCK_NOTICE_SECONDS)
    except Timeout:
        message_console.print(f"Waiting for another process to finish filling the cache in {directory}")
        held_lock = lock.acquire()
    with held_lock:
        yield CacheWriter(get_frame_cache_directory(), needed_keys)


class CacheableDataset(Protocol):
    """What `prepare_datasets` needs of `RoadScenes`."""

    cache_keys: list[dict[str, str]]

    def __len__(self) -> int: ...

    def scan(self, writer: CacheWriter | None = None) -> DatasetStatistics: ...

    def validate(self) -> None: ...


def cache_datasets(datasets: Sequence[CacheableDataset]) -> None:
    """Store the decoded frames of `datasets`, as far as the cache's size limit allows."""
    needed_keys = {key for dataset in datasets for keys in dataset.cache_keys for key in keys.values()}
    with open_cache_writer(needed_keys) as writer:
        # Small datasets first: their frames are sampled most often, so they gain most from the cache.
        for dataset in sorted(datasets, key=len):
            dataset.scan(writer)


def prepare_datasets(datasets: Sequence[CacheableDataset]) -> None:
    """Cache `datasets`, and raise `InputError` for their invalid frames. Unchanged files are not opened."""
    cache_datasets(datasets)
    for dataset in datasets:
        dataset.validate()
