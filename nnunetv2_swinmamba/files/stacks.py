"""A run's masks as one stack that lies over its source. Of the source, only the geometry is copied."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import write_atomically
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.spacing import millimetres_in

ENDINGS = {"nifti": ".nii.gz", "tiff": ".tif"}


def write_stack(path: Path, frames: Iterable[np.ndarray], geometry: Geometry) -> None:
    """Write masks as one file, whole or not at all. The same masks give the same bytes.

    Args:
        path: Its ending, one of ENDINGS, chooses the format.
        frames: uint8 (H, W), as many as `geometry` has.
        geometry: The source's, with any pixel size that the user gave.

    Raises:
        InputError: The frames differ in size.
        OSError: The disk is full. An earlier file stays as it was.
    """
    masks = np.empty(geometry.shape, np.uint8)
    for mask, frame in zip(masks, frames, strict=True):
        if frame.shape != mask.shape:
            raise InputError("its frames differ in size, so they make no stack. Use --format png")
        mask[:] = frame
    if path.name.endswith(ENDINGS["nifti"]):
        from nnunetv2_swinmamba.files.formats.nifti import encode_nifti  # slow to load

        write_atomically(path, encode_nifti(masks, geometry))
    else:
        write_atomically(path, _encode_for_imagej(masks, geometry))


def _encode_for_imagej(masks: np.ndarray, geometry: Geometry) -> memoryview:
    import tifffile

    metadata: dict[str, Any] = {"axes": "ZYX"}
    options: dict[str, Any] = {}
    if geometry.spacing and geometry.spacing.unit == "mm":
        # In centimetres, the one metric unit that TIFF has, ImageJ and ITK read the same spacing.
        centimetre = millimetres_in("cm")
        options["resolution"] = (centimetre / geometry.spacing.columns, centimetre / geometry.spacing.rows)
        options["resolutionunit"] = "CENTIMETER"
        metadata |= {"unit": "cm", "spacing": (geometry.frame_step or 1) / centimetre}
    content = io.BytesIO()
    tifffile.imwrite(content, masks, imagej=True, compression="zlib", metadata=metadata, **options)
    return content.getbuffer()
