"""Zips, wherever a folder is accepted."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nnunetv2_swinmamba.errors import InputError, raise_all

MAX_UNPACKED_BYTES = 10 * 10**9
MAX_MEMBERS = 500_000
_UNPACK_IT_YOURSELF = "Unpack it, and give the folder"


def is_zip(path: Path) -> bool:
    return path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))


@contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """For a zip, a temporary folder with its content. Any other file or folder stands for itself.

    An InputError that leaves the block names files by their place in the zip.
    """
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if not is_zip(source):
        yield source
        return
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, source.name)
        folder.mkdir()
        _extract(source, folder)
        try:
            yield folder
        except InputError as error:
            error.args = (str(error).replace(str(folder), str(source)),)
            raise


def _extract(source: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(source) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            # zipfile stops each member at its declared size, so the sum can be trusted.
            if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{source}: is over the limit of {MAX_UNPACKED_BYTES // 10**9} GB or {MAX_MEMBERS:,} "
                    f"files when unpacked. {_UNPACK_IT_YOURSELF}"
                )
            _extract_without_collisions(archive, members, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{source}: is neither a folder nor a whole zip file ({error})") from error
    except RuntimeError as error:
        raise InputError(
            f"{source}: needs a password or another unzip program. {_UNPACK_IT_YOURSELF}"
        ) from error


def _extract_without_collisions(
    archive: zipfile.ZipFile, members: list[zipfile.ZipInfo], folder: Path
) -> None:
    """Members land on one file if a name repeats, holds `..`, or differs in a case that the disk ignores."""
    member_at: dict[Path, zipfile.ZipInfo] = {}
    collisions = []
    for member in members:
        path = Path(archive.extract(member, folder)).resolve()
        first = member_at.setdefault(path, member)
        if first.CRC != member.CRC:
            collisions.append(f"{first.filename} and {member.filename}")
    raise_all(
        f"{archive.filename}: different files in it would get one name. Rename one of each:", collisions
    )
