"""Retaining freed memory during CPU steps."""

import os
import platform
from pathlib import Path

import numpy as np
import pytest

from dalab.utils.allocator import retain_freed_memory
from tests.utils.processes import run_process


def measure_resident_bytes_after_allocation():
    assert np.ones(2**28, np.uint8).all()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def assert_memory_is_retained_and_released():
    with retain_freed_memory():
        retained_bytes = measure_resident_bytes_after_allocation()
    assert retained_bytes - measure_resident_bytes_after_allocation() > 2**27


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_retained_in_the_block_and_released_after():
    # This process may reuse resident memory that earlier tests have freed.
    assert run_process(assert_memory_is_retained_and_released) == 0
