"""Sharing the cores among images.

Much of an image's time goes to steps that use one core, so many images finish soonest side by side, on a
core each. One image alone gets all cores, and so do very large ones, whose memory must not add up.
"""

import math
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

_PIXELS_FOR_A_CORE = 12_000_000
_MOST_JOBS_AT_ONCE = 16  # beyond this, they would wait for Python's interpreter lock


class Workers(ThreadPoolExecutor):
    """`use_cores` is called in a job's thread, with the number of cores that the job has."""

    def __init__(self, cores: int, use_cores: Callable[[int], object] = int) -> None:
        super().__init__(min(cores, _MOST_JOBS_AT_ONCE), thread_name_prefix="results")
        self._cores = cores
        self._use_cores = use_cores
        self._running: dict[Future[None], int] = {}

    def start(self, work: Callable[[], None], pixels: int, similar_jobs: int) -> Future[None]:
        """Waits until the job has its cores."""
        even_share = self._cores // min(similar_jobs, self._cores, _MOST_JOBS_AT_ONCE)
        cores = min(self._cores, max(even_share, math.ceil(pixels / _PIXELS_FOR_A_CORE)))
        while cores + sum(self._running.values()) > self._cores:
            for job in wait(self._running, return_when=FIRST_COMPLETED).done:
                del self._running[job]

        def on_its_cores() -> None:
            self._use_cores(cores)
            work()

        job = self.submit(on_its_cores)
        self._running[job] = cores
        return job
