"""The one way to own a folder. The operating system ends the lock with its process, even after a kill."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import clear_leftovers

LOCK_FILE = ".swinmamba.lock"


@contextmanager
def locked(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Create the folder, own it until the block ends, and clear what killed owners left in it.

    If another process owns it, either `wait` or raise InputError.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it to end, or stop it.") from None
    try:
        clear_leftovers(folder)
        yield
    finally:
        # Safe while the lock is held: whoever then gets the removed file's lock notices, and tries again.
        with suppress(OSError):
            (folder / LOCK_FILE).unlink()
        lock.release()


def is_locked(folder: Path) -> bool:
    """Whether a living process owns the folder."""
    if not (folder / LOCK_FILE).exists():
        return False
    try:
        with FileLock(folder / LOCK_FILE, blocking=False):
            return False
    except Timeout:
        return True
