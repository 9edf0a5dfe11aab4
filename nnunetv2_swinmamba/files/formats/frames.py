"""What every decoder returns, and what they share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.geometry import Geometry

MAX_PIXELS = 100_000_000
MAX_RUN_BYTES = 500_000_000  # a DICOM run or a volume is decoded whole
OVER_THE_LIMIT = f"is over the limit of {MAX_PIXELS // 10**6} megapixels"

# The EXIF and TIFF orientations that call for each step, in this order.
_TRANSPOSED = (5, 6, 7, 8)
_MIRRORED = (2, 3, 6, 7)
_UPSIDE_DOWN = (3, 4, 7, 8)


class Frames(NamedTuple):
    """A frame is (H, W) or (H, W, C), where C counts grey or red, green and blue, and then alpha."""

    geometry: Geometry
    arrays: Iterator[np.ndarray]

    @property
    def length(self) -> int:
        return self.geometry.shape[0]

    def only(self) -> np.ndarray:
        if self.length != 1:
            raise InputError(
                f"holds {self.length} frames where one is expected; `swinmamba convert images` splits a run"
            )
        return next(self.arrays)


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{width}×{height} pixels {OVER_THE_LIMIT}")


def known_orientation(tag: object) -> int:
    """1, which turns nothing, for a tag that is missing or invalid. Some cameras write 0."""
    return int(tag) if isinstance(tag, int) and tag in _TRANSPOSED + _MIRRORED + _UPSIDE_DOWN else 1


def is_transposed(orientation: int) -> bool:
    return orientation in _TRANSPOSED


def upright(frame: np.ndarray, orientation: int) -> np.ndarray:
    if is_transposed(orientation):
        frame = frame.swapaxes(0, 1)
    if orientation in _MIRRORED:
        frame = frame[:, ::-1]
    return frame[::-1] if orientation in _UPSIDE_DOWN else frame


def upright_shape(frames: int, height: int, width: int, orientation: int) -> tuple[int, int, int]:
    return (frames, width, height) if is_transposed(orientation) else (frames, height, width)


def inverted(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Black for white, within the range of the stored type."""
    if pixels.dtype.kind == "f":
        return 1 - pixels
    return pixels ^ pixels.dtype.type(2**bits - 1) if pixels.dtype.kind == "u" else ~pixels
