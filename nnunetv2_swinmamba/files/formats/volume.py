"""NIfTI and NRRD, as SimpleITK reads them. The frames lie as stored, along the last axis."""

import gzip
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats.frames import MAX_RUN_BYTES, Frames, check_size

_MOST_COMPONENTS = 4


def read_header(path: Path, decoder: str = "") -> SimpleITK.ImageFileReader:
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO(decoder)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _picture_axes(size: tuple[int, ...]) -> list[int]:
    """Columns and rows. One picture may lie in any plane of a volume, whose other axes have length 1."""
    long_axes = [axis for axis, length in enumerate(size) if length > 1]
    if len(long_axes) > 3:
        raise InputError(f"holds a series of volumes, {'×'.join(map(str, size))}, not a stack of pictures")
    return long_axes[:2] if len(long_axes) > 1 else [0, 1]


def pixel_sides(path: Path) -> tuple[float, float]:
    """Between rows and between columns."""
    header = read_header(path)
    across, down = (header.GetSpacing()[axis] for axis in _picture_axes(header.GetSize()))
    return down, across


@contextmanager
def open_volume(path: Path) -> Iterator[Frames]:
    header = read_header(path)
    size, components = header.GetSize(), header.GetNumberOfComponents()
    width, height = (size[axis] for axis in _picture_axes(size))
    check_size(height, width)
    value_bytes = SimpleITK.Image([1, 1], header.GetPixelID()).GetSizeOfPixelComponent()
    if math.prod(size) * components * value_bytes > MAX_RUN_BYTES:
        raise InputError(f"is over the limit of {MAX_RUN_BYTES // 10**6} MB for one stack; save it in parts")
    if components > _MOST_COMPONENTS:
        raise InputError(f"has {components} values in each pixel, so it is neither grey nor colour")

    def frames() -> Iterator[np.ndarray]:
        if header.HasMetaDataKey("vox_offset"):
            _refuse_if_cut_short(path, header)
        yield from SimpleITK.GetArrayFromImage(header.Execute()).reshape(-1, height, width, components)

    yield Frames(math.prod(size) // (height * width), frames())


def _refuse_if_cut_short(path: Path, header: SimpleITK.ImageFileReader) -> None:
    """The NIfTI library fills in what is missing, and reports success."""
    offset, bits = (int(float(header.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if file.seek(0, os.SEEK_END) < offset + math.prod(header.GetSize()) * bits // 8:
            raise InputError("is truncated (frames are missing)")
