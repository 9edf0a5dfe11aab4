"""A run's masks as one stack that lies over its source. Of the source, only the geometry is copied."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK
import tifffile

from nnunetv2_swinmamba.files.atomic import draft_of
from nnunetv2_swinmamba.files.formats import format_of
from nnunetv2_swinmamba.files.formats.volume import read_header
from nnunetv2_swinmamba.files.spacing import read_spacing

ENDINGS = {"nifti": ".nii.gz", "tiff": ".tif"}
_SIGNATURE = "swinmamba mask"
_MILLIMETRES_IN_A_CENTIMETRE = 10


def is_our_stack(path: Path) -> bool:
    with contextlib.suppress(RuntimeError, ValueError):  # what the two libraries raise for other files
        if path.name.endswith(ENDINGS["nifti"]):
            return read_header(path).GetMetaData("descrip") == _SIGNATURE
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.software == _SIGNATURE
    return False


def write_stack(path: Path, frames: Iterable[np.ndarray], shape: tuple[int, ...], source: Path) -> None:
    """`frames` are uint8, and together of the shape (frames, H, W). The path's ending chooses the format."""
    stack = _laid_over(np.fromiter(frames, np.dtype((np.uint8, shape[1:])), shape[0]), source)
    with draft_of(path) as draft:
        if path.name.endswith(ENDINGS["nifti"]):
            stack.SetMetaData("ITK_FileNotes", _SIGNATURE)
            try:
                SimpleITK.WriteImage(stack, str(draft), useCompression=True)
            except RuntimeError as error:
                raise OSError(f"{path} could not be written") from error
            return
        options: dict[str, Any] = {"metadata": {"axes": "ZYX"}}
        sides = [side for side, length in zip(stack.GetSpacing(), stack.GetSize(), strict=True) if length > 1]
        if set(sides) - {1}:
            # In centimetres, the one metric unit that TIFF has, ImageJ and ITK read the same spacing.
            across, down, between = np.array([*sides, 1, 1, 1][:3]) / _MILLIMETRES_IN_A_CENTIMETRE
            options |= {"resolution": (1 / across, 1 / down), "resolutionunit": "CENTIMETER"}
            options["metadata"] |= {"unit": "cm", "spacing": between}
        masks = SimpleITK.GetArrayViewFromImage(stack).reshape(shape)
        tifffile.imwrite(draft, masks, imagej=True, compression="zlib", software=_SIGNATURE, **options)


def _laid_over(masks: np.ndarray, source: Path) -> SimpleITK.Image:
    """With the geometry that SimpleITK, and so 3D Slicer, reads from the source."""
    kind, header = format_of(source), None
    if kind in ("dicom", "volume"):
        with contextlib.suppress(RuntimeError):  # pydicom reads some DICOM files that SimpleITK does not
            header = read_header(source, "GDCMImageIO" if kind == "dicom" else "")
    if header and np.prod(header.GetSize()) == masks.size:
        stack = SimpleITK.GetImageFromArray(masks.reshape(header.GetSize()[::-1]), isVector=False)
        stack.SetSpacing(header.GetSpacing())
        stack.SetOrigin(header.GetOrigin())
        stack.SetDirection(header.GetDirection())
        return stack
    stack = SimpleITK.GetImageFromArray(masks, isVector=False)
    if spacing := read_spacing(source):
        stack.SetSpacing((spacing.columns, spacing.rows, 1))
    return stack
