"""The size of a pixel, where a file states it."""

import math
import warnings
from pathlib import Path
from typing import Literal, NamedTuple

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats import format_of

_MILLIMETRES_IN = {"nm": 1e-6, "um": 1e-3, "µm": 1e-3, "\\u00B5m": 1e-3, "micron": 1e-3, "mm": 1, "cm": 10}


class Spacing(NamedTuple):
    """Millimetres from one row to the next, and from one column to the next."""

    rows: float
    columns: float
    # On an X-ray detector, vessels are larger than in the patient.
    origin: Literal["option", "file", "detector"]

    @classmethod
    def given(cls, millimetres: float) -> "Spacing":
        if not 0 < millimetres < math.inf:
            raise InputError(f"A pixel's size is a positive number of millimetres, not {millimetres}.")
        return cls(millimetres, millimetres, "option")


def read_spacing(path: Path) -> Spacing | None:
    """Dots per inch are for printing, and programs write exactly 1 mm for unknown, so neither counts."""
    reader = {"dicom": _of_dicom, "tiff": _of_tiff, "volume": _of_volume}.get(format_of(path))
    spacing = reader(path) if reader else None
    is_stated = spacing and spacing[:2] != (1, 1) and all(0 < side < math.inf for side in spacing[:2])
    return spacing if is_stated else None


def _of_dicom(path: Path) -> Spacing | None:
    import pydicom

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found: dict[str, tuple[float, ...]] = {}
        # Enhanced objects keep them within their functional groups.
        dataset = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        groups = [
            *dataset.get("SharedFunctionalGroupsSequence", [])[:1],
            *dataset.get("PerFrameFunctionalGroupsSequence", [])[:1],
        ]
        for keyword in ("PixelSpacing", "ImagerPixelSpacing"):
            nested = (
                element for group in groups for element in group.iterall() if element.keyword == keyword
            )
            element = dataset[keyword] if keyword in dataset else next(nested, None)
            if (
                element is not None
                and element.VM == 2
                and all(isinstance(side, float) for side in element.value)
            ):
                found[keyword] = tuple(map(float, element.value))
    if not found:
        return None
    rows, columns = sides = next(iter(found.values()))
    # PS3.3 10.7.1.1: a PixelSpacing that equals the detector's has not been corrected.
    return Spacing(rows, columns, "detector" if sides == found.get("ImagerPixelSpacing") else "file")


def _of_tiff(path: Path) -> Spacing | None:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        if tiff.ome_metadata:
            images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
            pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
            rows, columns = (
                pixels.get(size, 0) * _MILLIMETRES_IN.get(pixels.get(f"{size}Unit", "µm"), 0)
                for size in ("PhysicalSizeY", "PhysicalSizeX")
            )
            return Spacing(rows, columns, "file")
        unit = _MILLIMETRES_IN.get((tiff.imagej_metadata or {}).get("unit", ""))
        across, down = tiff.pages.first.resolution
        return Spacing(unit / down, unit / across, "file") if unit and across and down else None


def _of_volume(path: Path) -> Spacing:
    from nnunetv2_swinmamba.files.formats.volume import pixel_sides

    return Spacing(*pixel_sides(path), "file")
