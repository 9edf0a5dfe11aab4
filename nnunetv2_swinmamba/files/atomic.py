"""The one way to write: into a hidden draft, which takes the target's name only when it is whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT_PREFIX = ".swinmamba-draft-"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder on the same disk as `parent`, so that files move between the two in one step."""
    # On Windows, what is made in a folder of tempfile's stays private to its owner, even once it is moved.
    folder = parent / f"{DRAFT_PREFIX}{secrets.token_hex(6)}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """A path at which to make a file or a folder. It replaces `target` if the block ends without an error.

    A folder can replace only an empty one.
    """
    with scratch_folder(target.parent) as scratch:
        draft = scratch / target.name
        try:
            yield draft
        except OSError as error:
            if error.errno and error.filename is None:  # a full disk does not say which file it stopped
                error.filename = str(target)
            raise
        draft.replace(target)


def write_atomically(target: Path, content: bytes | memoryview | str) -> None:
    """Even after a power cut, `target` holds either its old content or the new."""
    with draft_of(target) as draft, draft.open("wb") as file:
        # A file name within the text need not be valid UTF-8.
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def clear_leftovers(folder: Path) -> None:
    """Remove the drafts of killed runs. Only for the holder of the folder's lock: others may be writing."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        shutil.rmtree(draft, ignore_errors=True)
