"""`map_in_threads`."""

import threading
import time

import numpy as np
import pytest
import torch

from dalab.utils.concurrency import MIN_THREADED_JOB_SECONDS, map_in_threads


@pytest.fixture(autouse=True)
def _set_thread_count(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)


@pytest.mark.parametrize("seed", range(3))
def test_results_keep_their_order_among_quick_and_slow_jobs(seed):
    durations = np.random.default_rng(seed).choice([0, 2 * MIN_THREADED_JOB_SECONDS], 60)
    consumed = []

    def generate_items():
        for index in range(len(durations)):
            consumed.append(index)
            yield index

    def run_job(index):
        time.sleep(durations[index])
        return index

    for expected, actual in enumerate(map_in_threads(run_job, generate_items())):
        assert actual == expected
        assert len(consumed) <= expected + 5
    assert expected == 59


def test_slow_jobs_run_concurrently():
    barrier = threading.Barrier(3, timeout=30)
    assert sorted(map_in_threads(lambda _: barrier.wait(), range(3))) == [0, 1, 2]
