"""The peak memory that a run records."""

import os

import numpy as np
import pytest
import torch

from dalab.runs.usage import ResourceUsage, reset_peak_memory
from tests.utils.processes import run_process

ALLOCATION_BYTES = 2**28


def assert_reset_excludes_earlier_allocation():
    if torch.cuda.is_available():
        torch.ones(ALLOCATION_BYTES, dtype=torch.uint8, device="cuda")
    else:
        np.ones(ALLOCATION_BYTES, np.uint8)
    previous = ResourceUsage.measure(seconds=1.5, steps=2)
    reset_peak_memory()
    assert ResourceUsage.measure(0, 0).peak_bytes < previous.peak_bytes - ALLOCATION_BYTES / 2
    total = ResourceUsage.measure(2.0, 3, previous)
    assert (total.seconds, total.steps, total.peak_bytes) == (3.5, 5, previous.peak_bytes)


@pytest.mark.slow
@pytest.mark.skipif(not os.access("/proc/self/clear_refs", os.W_OK), reason="needs Linux's clear_refs")
def test_peak_memory_excludes_allocations_before_the_reset():
    if torch.cuda.is_available():
        assert_reset_excludes_earlier_allocation()
    else:  # this process may reuse resident memory that earlier tests have freed
        assert run_process(assert_reset_excludes_earlier_allocation) == 0
