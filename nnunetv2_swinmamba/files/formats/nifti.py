"""NIfTI-1 and NIfTI-2, through nibabel."""

import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats.frames import Frames
from nnunetv2_swinmamba.files.formats.volume import picture_axes, volume_frames, volume_geometry
from nnunetv2_swinmamba.files.geometry import Geometry

_GRID_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_SPACE_UNIT_BITS = 0b111
_MILLIMETRES_BY_CODE = {1: 1000.0, 3: 0.001}  # metres and microns; all programs take unknown for millimetres
_SPACE_AND_TIME_AXES = 4  # any further axis holds a pixel's values
_COLOURS = (1, 3, 4)
_COMPRESSION_LEVEL = 6


@contextmanager
def open_nifti(path: Path) -> Iterator[Frames]:
    """The frames lie as stored, with the first axis across."""
    image: Any = nibabel.load(path, mmap=False)
    header = image.header
    stored_shape = image.shape[:_SPACE_AND_TIME_AXES]
    sizes = _padded(stored_shape)
    colours = math.prod(image.shape[_SPACE_AND_TIME_AXES:])
    if colours not in _COLOURS:
        raise InputError(f"has {colours} values in each pixel, so it is neither grey nor colour")
    has_place = header["sform_code"] or header["qform_code"]
    affine = image.affine[:3] * (_millimetres(header) if has_place else math.nan)
    steps = np.vstack([affine[:, :3].T, np.full(3, math.nan)])  # time is no length
    sides = np.append(header["pixdim"][1:4].astype(float) * _millimetres(header), math.nan)
    lengths = np.linalg.norm(steps, axis=1)
    if has_place and np.all(header["pixdim"][1:4] == 1) and not np.allclose(lengths[:3], 1):
        sides = lengths  # only the affine was filled in
    is_scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
    dtype = np.dtype(np.float32) if is_scaled else header.get_data_dtype()
    geometry = volume_geometry(sizes, colours * dtype.itemsize, sides, steps, affine[:, 3])
    fields = {name: np.nan_to_num(header[name]).tolist() for name in _GRID_FIELDS}

    def frames() -> Iterator[np.ndarray]:
        array = np.asarray(image.dataobj, dtype)
        array = structured_to_unstructured(array) if array.dtype.names else array
        # NIfTI's own library reads NaN as 0, and programs mark the outside with it.
        yield from volume_frames(np.nan_to_num(array, copy=False, posinf=0, neginf=0), sizes)

    yield Frames(replace(geometry, nifti_fields=fields | {"shape": list(stored_shape)}), frames())


def encode_nifti(masks: np.ndarray, geometry: Geometry) -> bytes:
    """A .nii.gz file of (frames, H, W) masks. A NIfTI source's axes, affines and codes are kept."""
    header = nibabel.Nifti1Header()
    if geometry.nifti_fields:
        stored_shape = geometry.nifti_fields["shape"]
        axes = picture_axes(_padded(stored_shape))
        array = masks.T.transpose(np.argsort(axes)).reshape(stored_shape)
        header.set_data_shape(stored_shape)
        for name in _GRID_FIELDS:
            header[name] = geometry.nifti_fields[name]
        if geometry.spacing and geometry.spacing.origin != "file":
            _set_side(header, axes[0], geometry.spacing.columns)
            _set_side(header, axes[1], geometry.spacing.rows)
    else:
        array = masks.T
        header.set_data_shape(array.shape)
        header.set_qform(geometry.calibrated_affine(), "scanner")
        header.set_sform(geometry.calibrated_affine(), "scanner")
        header.set_xyzt_units("mm")
    header.set_data_dtype(np.uint8)
    return gzip.compress(nibabel.Nifti1Image(array, None, header).to_bytes(), _COMPRESSION_LEVEL, mtime=0)


def _padded(shape: Any) -> list[int]:
    return [*shape, 1, 1, 1][:_SPACE_AND_TIME_AXES]


def _millimetres(header: Any) -> float:
    return _MILLIMETRES_BY_CODE.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, 1.0)


def _set_side(header: Any, axis: int, millimetres: float) -> None:
    side = millimetres / _millimetres(header)
    header["pixdim"][axis + 1] = side  # the qform follows from it
    sform = header.get_sform()
    if sform[:3, axis].any():
        sform[:3, axis] *= side / np.linalg.norm(sform[:3, axis])
        header.set_sform(sform, int(header["sform_code"]))
