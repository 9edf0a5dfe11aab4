"""NRRD, through pynrrd."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from nrrd.reader import _determine_datatype

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats.frames import Frames
from nnunetv2_swinmamba.files.formats.volume import volume_frames, volume_geometry
from nnunetv2_swinmamba.files.spacing import millimetres_in

_GRID_KINDS = ("domain", "space", "time", "none", "???")
_COLOURS = (3, 4)
_TO_RAS = {
    "right-anterior-superior": (1, 1, 1),
    "ras": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "las": (-1, 1, 1),
}
_LPS_TO_RAS = (-1, -1, 1)  # ITK takes every other space for LPS


@contextmanager
def open_nrrd(path: Path) -> Iterator[Frames]:
    """The frames lie as stored, with the first axis across."""
    with path.open("rb") as file:
        # Given bytes, pynrrd drops all but ASCII, so that µm becomes m.
        header = nrrd.read_header(line.decode(errors="replace") for line in file)
        stored_sizes = header["sizes"].tolist()
        colour_axes = _colour_axes(header)
        grid_axes = [axis for axis in range(len(stored_sizes)) if axis not in colour_axes]
        padding = max(0, 3 - len(grid_axes))
        sizes = [stored_sizes[axis] for axis in grid_axes] + [1] * padding
        pixel_bytes = _determine_datatype(header).itemsize * math.prod(stored_sizes) // math.prod(sizes)
        steps = _in_space(header, header.get("space directions", np.full((len(stored_sizes), 3), math.nan)))
        corner = _in_space(header, header.get("space origin", np.zeros(3)))
        sides = np.linalg.norm(steps, axis=1) if "space directions" in header else _spacings(header)
        sides = np.append(sides[grid_axes], [math.nan] * padding)
        steps = np.vstack([steps[grid_axes], np.full((padding, 3), math.nan)])

        def frames() -> Iterator[np.ndarray]:
            array = nrrd.read_data(header, file, str(path))
            yield from volume_frames(array.transpose(grid_axes + colour_axes), sizes)

        yield Frames(volume_geometry(sizes, pixel_bytes, sides, steps, corner), frames())


def _colour_axes(header: dict[str, Any]) -> list[int]:
    axes = [axis for axis, kind in enumerate(header.get("kinds", [])) if kind not in _GRID_KINDS]
    values = math.prod(header["sizes"][axes])
    if values > 1 and (values not in _COLOURS or "list" in header["kinds"]):
        raise InputError(
            f"has {values} layers, as 3D Slicer saves segments that overlap. Export them as one label map"
        )
    return axes


def _in_space(header: dict[str, Any], vectors: Any) -> np.ndarray:
    """As millimetres in NIfTI's space of three axes."""
    given = np.asarray(vectors, float)[..., :3]
    placed = np.zeros((*given.shape[:-1], 3))
    placed[..., : given.shape[-1]] = given
    units = [*header.get("space units", []), "", "", ""][:3]
    signs = _TO_RAS.get(header.get("space", "").lower().removesuffix("-time"), _LPS_TO_RAS)
    return np.where(placed == 0, 0, placed * signs * _millimetres(units))


def _spacings(header: dict[str, Any]) -> np.ndarray:
    count = len(header["sizes"])
    spacings = np.abs(header.get("spacings", [math.nan] * count))
    return spacings * _millimetres(header.get("units", [""] * count))


def _millimetres(units: list[str]) -> np.ndarray:
    return np.array([millimetres_in(unit or "mm") for unit in units])
