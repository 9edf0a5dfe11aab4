"""Numbers for the shape of centre lines. Points are (points, 2) and evenly spaced; lengths are in pixels."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nnunetv2_swinmamba.vessels.kernels import bend_limits, distances_along

_LEAST_TURN = np.radians(10)  # a smaller change of heading is no bend, but the steps of a pixel grid
_USUAL_BENDS = 0.8  # the share of an image's centre lines whose bends count in full
_BOXES_ACROSS = (4, 8, 16, 32, 64, 128)  # in the field's width
_SMALLEST_BOX = 2  # pixels
_LEAST_BOX_SIZES = 3
_GRID_SHIFTS = (0.125, 0.375, 0.625, 0.875)  # of a box: the counts are averaged over these


def bends_of(points: np.ndarray) -> np.ndarray:
    """(bends, 3): of each stretch that bends one way, the length, turning in radians and arc / chord − 1."""
    places = points[:, 0] + 1j * points[:, 1]
    steps = places[1:] - places[:-1]
    headings = np.zeros(len(steps))
    np.angle(steps[1:] * steps[:-1].conj()).cumsum(out=headings[1:])
    along = distances_along(points)
    bends = []
    for start, stop in pairwise(bend_limits(headings, _LEAST_TURN).tolist()):
        arc = along[stop] - along[start]
        turning = headings[start : stop + 1].max() - headings[start : stop + 1].min()
        bends.append((arc, turning, max(0, arc / max(abs(places[stop] - places[start]), 1) - 1)))
    return np.array(bends)


def curvature_and_tortuosity(bends: np.ndarray) -> tuple[float, float]:
    """Both for each pixel of length, over the n bends.

    The first is their turning. The second is Grisan et al.'s (2008) tortuosity density:
    (n − 1) / n · Σ (arc / chord − 1) / length.
    """
    length, turning, excess = bends.sum(0)
    return turning / max(length, 1), (len(bends) - 1) / len(bends) * excess / max(length, 1)


def without_extremes(bends: np.ndarray) -> np.ndarray:
    """Winsorised. The sharpest bends of an image are corners where two vessels touch, which come and go."""
    capped = bends.copy()
    for values in capped.T[1:]:
        order = values.argsort()
        covered = bends[order, 0].cumsum()
        values.clip(max=values[order][covered.searchsorted(_USUAL_BENDS * covered[-1])], out=values)
    return capped


def fractal_dimension(lines: Sequence[np.ndarray], field_width: float) -> float | None:
    """By box counting. The boxes are shares of the field, so the picture's resolution does not matter."""
    sizes = [field_width / boxes for boxes in _BOXES_ACROSS if field_width / boxes >= _SMALLEST_BOX]
    if not lines or len(sizes) < _LEAST_BOX_SIZES:
        return None
    rows, columns = (axis - axis.mean() for axis in np.concatenate(lines).T)

    def boxes_touched(size: float, shift: float) -> int:
        down = np.floor(rows / size + shift).astype(int)
        across = np.floor(columns / size + (3 * shift) % 1).astype(int)
        across -= across.min()
        return int(np.count_nonzero(np.bincount((down - down.min()) * (across.max() + 1) + across)))

    counts = [np.mean([boxes_touched(size, shift) for shift in _GRID_SHIFTS]) for size in sizes]
    return float(-np.polyfit(np.log(sizes), np.log(counts), 1)[0])
