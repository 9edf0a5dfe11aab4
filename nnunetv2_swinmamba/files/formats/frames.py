"""What every decoder returns, and what they share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnunetv2_swinmamba.errors import InputError

MAX_PIXELS = 100_000_000
MAX_RUN_BYTES = 500_000_000  # a DICOM run or a volume is decoded whole
OVER_THE_LIMIT = f"is over the limit of {MAX_PIXELS // 10**6} megapixels"

# The EXIF and TIFF orientations that call for each step, in this order.
_TRANSPOSED, _MIRRORED, _UPSIDE_DOWN = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)


class Frames(NamedTuple):
    """A frame is (H, W) or (H, W, C), where C counts grey or red, green and blue, and then alpha."""

    length: int
    arrays: Iterator[np.ndarray]

    def only(self) -> np.ndarray:
        if self.length != 1:
            raise InputError(
                f"holds {self.length} frames where one is expected; `swinmamba convert images` splits a run"
            )
        return next(self.arrays)


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{width}×{height} pixels {OVER_THE_LIMIT}")


def upright(frame: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in _TRANSPOSED:
        frame = frame.swapaxes(0, 1)
    if orientation in _MIRRORED:
        frame = frame[:, ::-1]
    return frame[::-1] if orientation in _UPSIDE_DOWN else frame


def inverted(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Black for white, within the range of the stored type."""
    if pixels.dtype.kind == "f":
        return 1 - pixels
    return pixels ^ pixels.dtype.type(2**bits - 1) if pixels.dtype.kind == "u" else ~pixels
