"""A round part of the eye, such as the optic disc, from its mask."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

_EDGE_SMOOTHING = 1.5  # pixels, which evens out the steps of an outline
_MARGIN = 7  # pixels, for that smoothing


class Region(NamedTuple):
    centre: np.ndarray  # row and column
    pixels: np.ndarray  # bool, cut out of the picture

    def perimeter(self, sides: np.ndarray) -> float:
        """For pixels with these sides. A blurred edge falls by 1, so its slopes add up to its length."""
        padded = np.pad(self.pixels, _MARGIN).astype(float)
        down, across = (ndimage.gaussian_filter(padded, _EDGE_SMOOTHING, order) for order in ((1, 0), (0, 1)))
        return float(np.hypot(down * sides[1], across * sides[0]).sum())


def whole_region(mask: np.ndarray, field: np.ndarray | None = None) -> Region | None:
    """The largest piece, filled. None if there is none, or the picture's or the field's edge cuts it."""
    rows = np.flatnonzero(mask.any(1))
    if not len(rows):
        return None
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(0))
    corner = np.array([rows[0], columns[0]])
    pieces, _ = ndimage.label(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    pixels = ndimage.binary_fill_holes(pieces == np.bincount(pieces[pieces > 0]).argmax())
    padded = np.pad(pixels, 1)
    beside = np.argwhere(ndimage.binary_dilation(padded) & ~padded) + corner - 1
    is_in_picture = (beside >= 0).all() and (beside < mask.shape).all()
    if not is_in_picture or (field is not None and not field[tuple(beside.T)].all()):
        return None
    return Region(np.argwhere(pixels).mean(0) + corner, pixels)


class Disc(NamedTuple):
    """The optic disc, in pixels. Its diameter is that of a circle with its area."""

    row: float
    column: float
    diameter: float


def disc_of(mask: np.ndarray, field: np.ndarray | None = None) -> Disc | None:
    """Find the optic disc's centre and diameter.

    Args:
        mask: bool (H, W). Its largest piece is the disc.
        field: bool (H, W): the field of view, if it is known.

    Returns:
        None if the mask is empty, or the edge of the picture or of the field cuts the disc.
    """
    region = whole_region(mask, field)
    if region is None:
        return None
    row, column = region.centre.tolist()
    return Disc(row, column, 2 * math.sqrt(region.pixels.sum() / math.pi))
