"""The one image reader, for conversion, prediction and evaluation.

The canonical form is (H, W) for grey and (H, W, 3) for colour, without alpha. It is uint8 for a picture
with 8 bits of content, however it was stored. Anything deeper is stretched over uint16, since files do not
say reliably what white is, and z-score normalisation undoes the stretch.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats import open_frames
from nnunetv2_swinmamba.files.formats.frames import check_size
from nnunetv2_swinmamba.files.formats.pillow import pixels_of

Picture = np.ndarray | Image.Image | str | os.PathLike[str]

# What one 8-bit step becomes in floats, and in 16 to 10 bits by scaling or by shifting.
_EIGHT_BIT_STEPS = (1, 1 / 255, 257, 256, 16383 / 255, 64, 4095 / 255, 16, 1023 / 255, 4)
_GLANCE = 16  # pixels between the samples that show most colour pictures not to be grey
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def read_frames(path: str | os.PathLike[str]) -> Iterator[np.ndarray]:
    """Read a picture, or each frame of a cine run or stack, as `swinmamba predict` does.

    Args:
        path: A JPEG, PNG, TIFF, BMP, GIF, PGM, PPM, WebP, DICOM, NIfTI or NRRD file.

    Yields:
        Upright (H, W) arrays for grey and (H, W, 3) for colour: uint8, or uint16 for deeper pictures.

    Raises:
        InputError: The file is missing, damaged, too large or of another kind.

    Example:
        >>> masks = [segmenter(frame) for frame in read_frames("run.dcm")]
    """
    with open_frames(Path(path)) as frames:
        yield from map(canonical_image, frames.arrays)


def count_frames(path: Path) -> int:
    with open_frames(path) as frames:
        return frames.length


def read_image(path: Path) -> np.ndarray:
    """The canonical form of a file that holds one frame."""
    with open_frames(path) as frames:
        return canonical_image(frames.only())


def read_channel_files(files: Sequence[Path]) -> np.ndarray:
    """Three of nnU-Net's channel files are red, green and blue. Of any other number, the first is read."""
    if len(files) == 3:
        channels = list(map(read_image, files))
        if channels[0].ndim == 2 and len({(each.shape, each.dtype) for each in channels}) == 1:
            return np.dstack(channels)
    return read_image(files[0])


def as_image(picture: Picture) -> np.ndarray:
    """The canonical form of an array, an open Pillow image or a file."""
    if isinstance(picture, str | os.PathLike):
        return read_image(Path(picture))
    return canonical_image(pixels_of(picture) if isinstance(picture, Image.Image) else picture)


def canonical_image(array: np.ndarray) -> np.ndarray:
    """Return a new array in the canonical form, from (H, W) or (H, W, 1 to 4) of any real type."""
    image, _ = split_alpha(array)
    if image.dtype == np.uint8:
        return image.copy()
    if image.dtype == bool:
        return image.astype(np.uint8, order="C") * np.uint8(255)
    levels = np.unique(image)
    codes = _eight_bit_codes(levels.astype(np.float64)) if len(levels) <= 256 else None
    low, high = float(levels[0]), float(levels[-1])
    result = np.empty(image.shape, np.uint16 if codes is None else np.uint8)
    for row, source in zip(result, image, strict=True):  # by rows, to hold no 64-bit copy of the picture
        if codes is None:
            row[:] = np.rint((source.astype(np.float64) - low) * (65535 / (high - low or 1)))
        else:
            row[:] = codes[np.searchsorted(levels, source)]
    return result


def split_alpha(array: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Check the array, and return its (H, W) grey or (H, W, 3) colour values and its alpha, if any."""
    array = np.asarray(array)
    if array.dtype.kind not in "buif":
        raise InputError(f"an image holds real numbers, not {array.dtype}")
    if array.size == 0 or array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] > 4):
        raise InputError(f"an image has the shape (H, W) or (H, W, 1 to 4 channels), not {array.shape}")
    check_size(*array.shape[:2])
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError("the image holds NaN or infinite values")
    array = np.atleast_3d(array)
    alpha = array[..., -1] if array.shape[2] in (2, 4) else None
    is_grey = array.shape[2] < 3 or all(map(_has_equal_channels, (array[::_GLANCE, ::_GLANCE], array)))
    return (array[..., 0] if is_grey else array[..., :3]), alpha


def _has_equal_channels(array: np.ndarray) -> bool:
    return all(np.array_equal(array[..., 0], array[..., i]) for i in (1, 2))


def _eight_bit_codes(levels: np.ndarray) -> np.ndarray | None:
    """The 8-bit values that these sorted levels were made from, or None if they hold more than that."""
    for step in _EIGHT_BIT_STEPS:
        rounding = 1 if step > 1 else step / 100  # how far saving can have moved a value
        first_code = (levels[0] + 0.99 * rounding) // step
        codes = first_code + np.rint((levels - levels[0]) / step)
        fits = codes[0] >= 0 and codes[-1] <= 255 and np.all(np.diff(codes) > 0)
        if fits and np.ptp(levels - codes * step) < rounding:
            return codes.astype(np.uint8)
    return None


def to_channels(image: np.ndarray, channels: int) -> np.ndarray:
    """A canonical image as (channels, H, W): the very values that nnU-Net reads from our files."""
    if channels not in (1, 3):
        raise InputError(f"pictures are grey or colour, so they cannot serve a model of {channels} channels")
    if image.ndim == 2:
        return np.stack([image] * channels)
    if channels == 3:
        return np.ascontiguousarray(np.moveaxis(image, -1, 0))
    luma = sum(weight * image[..., i] for i, weight in enumerate(_LUMA))
    return np.rint(luma).astype(image.dtype)[None]


def to_display(image: np.ndarray) -> np.ndarray:
    """A canonical image as uint8 (H, W, 3)."""
    if image.dtype == np.uint16:
        image = (image >> 8).astype(np.uint8)
    return np.dstack([image] * 3) if image.ndim == 2 else image.copy()
