"""Running kernels on as many threads as torch is set to use.

Numba's own thread pools are either unsafe across fork, which starts nnU-Net's workers, or abort when two
threads call them. The kernels release the GIL, so plain Python threads do.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")


class Share(NamedTuple):
    direction: int
    first: int
    last: int


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One for each process: a forked child does not inherit its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="swinmamba")


def _run_all(task: Callable[[Job], Result], jobs: Sequence[Job]) -> list[tuple[Job, Result]]:
    threads = torch.get_num_threads()

    def run(thread: int) -> list[tuple[Job, Result]]:
        return [(job, task(job)) for job in jobs[thread::threads]]

    others = [_pool(os.getpid()).submit(run, thread) for thread in range(1, min(threads, len(jobs)))]
    try:
        results = run(0)
    finally:
        wait(others)
    return results + [result for other in others for result in other.result()]


def _spans(items: int, pieces: int) -> list[tuple[int, int]]:
    pieces = max(1, min(items, pieces))
    return list(pairwise(items * piece // pieces for piece in range(pieces + 1)))


def run_spans(task: Callable[[int, int], None], items: int) -> None:
    """Calls task(first, last) on a part of range(items) in each thread."""
    _run_all(lambda span: task(*span), _spans(items, torch.get_num_threads()))


def run_shares(task: Callable[[Share], Result], items: int) -> list[tuple[Share, Result]]:
    """Runs both directions over range(items). The split is fixed, so sums over shares repeat exactly."""
    threads = torch.get_num_threads()
    spans = _spans(items, threads if threads % 2 else threads // 2)
    return _run_all(task, [Share(direction, *span) for span in spans for direction in (0, 1)])
