import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import draft_of, write_atomically
from nnunetv2_swinmamba.files.locks import is_locked, locked

OWNER_WITH_A_WORKER = """
import os, pathlib, sys
from nnunetv2_swinmamba.files.atomic import draft_of
from nnunetv2_swinmamba.files.locks import locked
with locked(pathlib.Path(sys.argv[1])), draft_of(pathlib.Path(sys.argv[1], "a")):
    if os.fork() == 0:
        print("ready", flush=True)
    sys.stdin.read()
    os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_owner_leaves_neither_lock_nor_draft_even_if_its_worker_lives_on(tmp_path):
    command = [sys.executable, "-c", OWNER_WITH_A_WORKER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline() == b"ready\n"
        assert is_locked(tmp_path)
        with pytest.raises(InputError, match="Another run"), locked(tmp_path):
            pass
        owner.kill()
        owner.wait()
        with locked(tmp_path):
            pass
    assert not list(tmp_path.iterdir())


def test_owners_that_wait_take_turns(tmp_path):
    def count(_):
        with locked(tmp_path, wait=True):
            write_atomically(tmp_path / "count", str(int((tmp_path / "count").read_text()) + 1))

    (tmp_path / "count").write_text("0")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count, range(100)))
    assert (tmp_path / "count").read_text() == "100"


def test_a_draft_folder_has_ordinary_permissions(tmp_path):
    """On Windows, what is made in a private folder stays private when it moves out."""
    (tmp_path / "ordinary").mkdir()
    with draft_of(tmp_path / "a") as draft:
        assert draft.parent.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
        draft.touch()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_atomically(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), draft_of(tmp_path / "a") as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
