"""From a file to its frames, with the values as stored and the orientation that a viewer shows.

Content decides the format, except for NIfTI. Sizes are checked from the header, before decoding.
Each decoder is imported when a file needs it, since they are slow to load.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats.frames import Frames
from nnunetv2_swinmamba.files.geometry import Geometry

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OTHER_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
_NRRD_SIGNATURE = b"NRRD000"
_NIFTI_ENDINGS = (".nii", ".nii.gz")  # its library goes by the name
_DICOM_PREAMBLE_BYTES = 128
_DICOM_SIGNATURE = b"DICM"
# Old equipment leaves out the preamble and starts with an element of group 2 or 8, in either byte order.
_BARE_DICOM_STARTS = (b"\x02\0", b"\x08\0", b"\0\x08")


@contextmanager
def open_frames(path: Path) -> Iterator[Frames]:
    """Any failure in the block, but for a lack of memory, becomes an InputError that names the file."""
    try:
        with _decoder(path) as frames:
            yield frames
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except MemoryError:
        raise
    except Exception as error:  # decoders raise nearly any type on broken bytes
        cause = str(error).strip().rpartition("\n")[2]
        raise InputError(f"{path}: is truncated, damaged or of an unsupported kind ({cause})") from error


def read_geometry(path: Path) -> Geometry:
    """A file's grid, without decoding its frames. Raises InputError, which names the file."""
    with open_frames(path) as frames:
        return frames.geometry


def has_image_signature(path: Path) -> bool:
    header = _header(path)
    return _is_dicom(header) or header.startswith(_TIFF_SIGNATURES + _OTHER_SIGNATURES)


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_DICOM_PREAMBLE_BYTES + len(_DICOM_SIGNATURE))


def _is_dicom(header: bytes) -> bool:
    is_bare = header.startswith(_BARE_DICOM_STARTS) and b"\0" in header[2:4]
    return is_bare or header[_DICOM_PREAMBLE_BYTES:] == _DICOM_SIGNATURE


def _decoder(path: Path) -> AbstractContextManager[Frames]:
    header = _header(path)
    if header.startswith(_NRRD_SIGNATURE):
        from nnunetv2_swinmamba.files.formats.nrrd import open_nrrd

        return open_nrrd(path)
    if path.name.lower().endswith(_NIFTI_ENDINGS):
        from nnunetv2_swinmamba.files.formats.nifti import open_nifti

        return open_nifti(path)
    if _is_dicom(header):
        from nnunetv2_swinmamba.files.formats.dicom import open_dicom

        return open_dicom(path)
    if header.startswith(_TIFF_SIGNATURES):
        from nnunetv2_swinmamba.files.formats.tiff import open_tiff

        return open_tiff(path)
    from nnunetv2_swinmamba.files.formats.pillow import open_with_pillow

    return open_with_pillow(path)
