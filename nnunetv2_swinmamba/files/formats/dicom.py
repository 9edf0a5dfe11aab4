"""DICOM, as pydicom decodes it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut, pixel_array

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats import dicom_codecs
from nnunetv2_swinmamba.files.formats.dicom_geometry import dicom_geometry
from nnunetv2_swinmamba.files.formats.frames import MAX_RUN_BYTES, Frames, check_size, inverted

_LEFT_IN_THE_FILE_UNTIL_NEEDED = "64 KB"
_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_ENCODINGS = {  # by (implicit VR, little endian)
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}

dicom_codecs.register()


@contextmanager
def open_dicom(path: Path) -> Iterator[Frames]:
    # pydicom warns of the departures from the standard that it mends.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        dataset = pydicom.dcmread(path, defer_size=_LEFT_IN_THE_FILE_UNTIL_NEEDED, force=True)
        if not any(element in dataset for element in _PIXEL_ELEMENTS):
            raise InputError("is truncated or damaged, or a DICOM file without pixels")
        if "TransferSyntaxUID" not in dataset.file_meta:
            dataset.file_meta.TransferSyntaxUID = _ENCODINGS[dataset.original_encoding]  # type: ignore[index]
        with _naming_the_form(dataset):
            height, width = dataset.Rows, dataset.Columns
            length = int(dataset.get("NumberOfFrames") or 1)
            frame_bytes = height * width * dataset.SamplesPerPixel * dataset.BitsAllocated // 8
        geometry = dicom_geometry(dataset, (length, height, width))
    check_size(height, width)
    if length * frame_bytes > MAX_RUN_BYTES:
        raise InputError(
            f"{length} frames of {width}×{height} pixels are over the limit of "
            f"{MAX_RUN_BYTES // 10**6} MB for one DICOM run; export it in parts"
        )
    yield Frames(geometry, _frames(dataset, length))


def _frames(dataset: Dataset, length: int) -> Iterator[np.ndarray]:
    with warnings.catch_warnings(action="ignore", category=UserWarning), _naming_the_form(dataset):
        pixels = pixel_array(dataset)
        is_one_frame = pixels.ndim == (2 if dataset.SamplesPerPixel == 1 else 3)
        run = pixels[np.newaxis] if is_one_frame else pixels
        if len(run) != length:
            raise ValueError(f"it declares {length} frames, and holds {len(run)}")
    for frame in run:
        with _naming_the_form(dataset):
            shown = _as_shown(frame, dataset)
        yield shown


def _as_shown(frame: np.ndarray, dataset: Dataset) -> np.ndarray:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(frame, dataset)
    if frame.ndim == 3:
        return frame
    # The standard asks for INVERSE beside MONOCHROME1, and the two together mean one inversion.
    lowest_is_white = (
        dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    )
    # Any other rescaling is undone when the image is normalised.
    is_negated = (dataset.get("RescaleSlope") or 1) < 0
    return inverted(frame, dataset.get("BitsStored", 0)) if lowest_is_white != is_negated else frame


@contextmanager
def _naming_the_form(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # decoders raise nearly any type
        form = (
            f"{dataset.file_meta.TransferSyntaxUID.name}, {dataset.get('PhotometricInterpretation')}, "
            f"{dataset.get('BitsAllocated')} bits"
        )
        cause = " ".join(str(error).split()) or "frames are missing"
        raise InputError(f"is truncated, damaged or an unsupported DICOM form ({form}): {cause}") from error
