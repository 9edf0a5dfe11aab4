"""Taking many inputs through their turns. This thread reads and commits, and the workers do all between."""

import errno
import math
import shutil
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from nnunetv2_swinmamba.errors import InputError, WrongKindError
from nnunetv2_swinmamba.results.records import Failure, write_record
from nnunetv2_swinmamba.results.update import Update
from nnunetv2_swinmamba.results.workers import Workers

Result = TypeVar("Result")
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT)


class Driver:
    """No one file ends a batch, but a full disk does."""

    def __init__(self, workers: Workers) -> None:
        self.masks = 0
        self.problems: list[str] = []
        self._workers = workers
        self._waiting: deque[tuple[Update, list[Future[None]]]] = deque()

    def run(self, updates: Iterable[Update], count: int) -> None:
        """`count` is about their number, by which the cores are shared."""
        for update in updates:
            jobs: list[Future[None]] = []
            for batch in iter(partial(_attempt, update, partial(next, update.batches(), None)), None):
                pixels = sum(math.prod(item.frame.shape) for item in batch)
                similar_jobs = max(count, update.frame_count // len(batch))
                work = partial(_attempt, update, partial(update.work, batch))
                jobs.append(self._workers.start(work, pixels, similar_jobs))
                while self._waiting and all(job.done() for job in self._waiting[0][1]):
                    self._conclude(*self._waiting.popleft())
            self._waiting.append((update, jobs))
        while self._waiting:
            self._conclude(*self._waiting.popleft())

    def _conclude(self, update: Update, jobs: list[Future[None]]) -> None:
        for job in jobs:
            job.result()
        _attempt(update, update.commit)
        shutil.rmtree(update.draft, ignore_errors=True)
        error = update.error
        source = update.record.source
        if error is None:
            self.masks += len(update.record.frames)
            if update.record.command == "measure":
                causes = {frame.unmeasurable for frame in update.record.frames} - {""}
                self.problems += [f"{source}: {cause}" for cause in sorted(causes)]
            return
        if isinstance(error, OSError) and error.errno in _DISK_IS_FULL:
            raise error
        cause = _in_words(error).removeprefix(f"{update.file}: ")
        self.problems.append(f"{source}: {cause}")
        update.before.failure = Failure(
            source=source, status="refused" if isinstance(error, WrongKindError) else "failed", cause=cause
        )
        write_record(update.folder, update.before)


def _attempt(update: Update, step: Callable[[], Result]) -> Result | None:
    """An update ends at its first error."""
    if update.error is None:
        try:
            return step()
        except Exception as error:  # decoders and torch raise nearly any type
            update.error = update.error or error
    return None


def _in_words(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for it"
    return str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
