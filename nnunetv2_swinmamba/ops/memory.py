"""Sparing the network the page faults of its large tensors."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # the numbers of these options in glibc's malloc.h
_KEPT_BYTES, _LARGEST_REUSED_BYTES = 512 * 2**20, 32 * 2**20  # glibc allows no more for the second


def keep_freed_memory() -> None:
    """glibc hands a step's tensors back to the system, and a fifth of the next step goes to getting them.

    This holds for the whole process, so only our commands and trainers call it.
    """
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        library.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
