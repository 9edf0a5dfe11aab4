"""Running kernels on as many threads as torch is set to use.

Numba's own thread pools are either unsafe across fork, which starts nnU-Net's workers, or abort when two
threads call them. The kernels release the GIL, so plain Python threads do.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import torch

Result = TypeVar("Result")


class Share(NamedTuple):
    direction: int
    first: int
    last: int


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One for each process: a forked child does not inherit its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="swinmamba")


def run_shares(task: Callable[[Share], Result], items: int) -> list[tuple[Share, Result]]:
    """Runs both directions over range(items). The split is fixed, so sums over shares repeat exactly."""
    threads = torch.get_num_threads()
    pieces = max(1, min(items, threads if threads % 2 else threads // 2))
    bounds = [items * piece // pieces for piece in range(pieces + 1)]
    shares = [Share(direction, *span) for span in pairwise(bounds) for direction in (0, 1)]

    def run(thread: int) -> list[tuple[Share, Result]]:
        return [(share, task(share)) for share in shares[thread::threads]]

    others = [_pool(os.getpid()).submit(run, thread) for thread in range(1, min(threads, len(shares)))]
    try:
        results = run(0)
    finally:
        wait(others)
    return results + [result for other in others for result in other.result()]
