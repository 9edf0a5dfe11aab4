"""Sharing the cores among images.

Much of an image's time goes to steps that use one core, so many images finish soonest side by side, on a
core each. One image alone gets all cores, and so do very large ones, whose memory must not add up.
"""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import torch

_PIXELS_FOR_A_CORE = 8_000_000
_MOST_JOBS_AT_ONCE = 16  # beyond this, they would wait for Python's interpreter lock


class _Running(NamedTuple):
    result: Future[Any]
    then: Callable[[Future[Any]], None]
    cores: int


class Workers:
    """Uses as many cores as torch does. Its `with` block finishes all jobs, unless there is an error."""

    def __init__(self) -> None:
        self._cores = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(min(self._cores, _MOST_JOBS_AT_ONCE), thread_name_prefix="segment")
        self._running: deque[_Running] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self.finish()
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)
            torch.set_num_threads(self._cores)  # threads that start later inherit the last number set

    def submit(
        self, work: Callable[[], Any], then: Callable[[Future[Any]], None], pixels: int, similar_jobs: int
    ) -> None:
        """Runs `work` once it has cores. `then` is called in this thread, in the order submitted."""
        even_share = self._cores // min(similar_jobs, self._cores, _MOST_JOBS_AT_ONCE)
        cores = min(self._cores, max(even_share, math.ceil(pixels / _PIXELS_FOR_A_CORE)))
        while self._running and (
            self._running[0].result.done() or cores + sum(job.cores for job in self._running) > self._cores
        ):
            self._finish_oldest()

        def on_its_cores() -> Any:
            torch.get_num_threads()  # a thread's first call would reset it to the shared default
            torch.set_num_threads(cores)
            return work()

        self._running.append(_Running(self._pool.submit(on_its_cores), then, cores))

    def finish(self) -> None:
        while self._running:
            self._finish_oldest()

    def _finish_oldest(self) -> None:
        job = self._running.popleft()
        job.then(job.result)
