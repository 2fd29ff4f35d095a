"""Configuring glibc's allocator to reuse the memory that a CPU training step frees."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# Parameters of glibc's `mallopt`.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_MMAP_MAX = -4

RETAINING_OPTIONS = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1}
# Setting any parameter disables glibc's dynamic thresholds for good. These are the values that the dynamic
# thresholds reach in a program that allocates large arrays.
RESTORED_OPTIONS = {M_MMAP_MAX: 2**16, M_MMAP_THRESHOLD: 2**25, M_TRIM_THRESHOLD: 2**26}


@contextmanager
def retain_freed_memory(enabled: bool = True) -> Iterator[None]:
    """Keep freed memory in the process until the block ends. This has no effect without glibc.

    By default glibc returns each large tensor to the kernel, and page faults are slow on a virtual machine.
    """
    if not enabled or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, value in RETAINING_OPTIONS.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in RESTORED_OPTIONS.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)
