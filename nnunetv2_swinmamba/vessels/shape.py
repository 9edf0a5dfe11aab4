"""Numbers for the shape of centre lines. Points are (points, 2) and evenly spaced; lengths are in pixels."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nnunetv2_swinmamba.vessels.centre_line import distances_along

_LEAST_TURN = np.radians(10)  # a smaller change of heading is no bend, but the steps of a pixel grid
_BOXES_ACROSS = (4, 8, 16, 32, 64, 128)  # in the field's width
_SMALLEST_BOX, _LEAST_BOX_SIZES = 2, 3
_GRID_SHIFTS = (0.125, 0.375, 0.625, 0.875)  # of a box: the counts are averaged over these


def headings(points: np.ndarray) -> np.ndarray:
    steps = points[1:] - points[:-1]
    turns = (steps[1:] @ [1, 1j]) * (steps[:-1] @ [1, -1j])
    return np.concatenate([[0], np.angle(turns).cumsum()])


def mean_curvature(points: np.ndarray) -> float:
    """The turning of all bends, to either side, in radians for each pixel of length."""
    heading = headings(points)
    turning = sum(
        np.ptp(heading[start : stop + 1])
        for start, stop in pairwise([0, *_inflections(heading), len(heading)])
    )
    return float(turning / max(distances_along(points)[-2], 1e-9))


def tortuosity_density(points: np.ndarray) -> float:
    """Grisan et al. (2008): (n − 1) / n · Σ (arc / chord − 1) / length, over the n bends of one sign each."""
    along = distances_along(points)
    bends = list(pairwise([0, *_inflections(headings(points)), len(points) - 1]))
    excess = sum(
        (along[stop] - along[start]) / max(np.hypot(*(points[stop] - points[start])), 1) - 1
        for start, stop in bends
    )
    return max(0.0, float((len(bends) - 1) / len(bends) * excess / max(along[-1], 1)))


def _inflections(heading: np.ndarray) -> list[int]:
    """Where the heading turns back, with the paper's hysteresis: it must then move by _LEAST_TURN."""
    values, found = heading.tolist(), []
    lowest = highest = sign = 0
    for index, value in enumerate(values):
        lowest = index if value < values[lowest] else lowest
        highest = index if value > values[highest] else highest
        if sign <= 0 and value - values[lowest] > _LEAST_TURN:
            found += [lowest] if sign else []
            sign, highest = 1, index
        elif sign >= 0 and values[highest] - value > _LEAST_TURN:
            found += [highest] if sign else []
            sign, lowest = -1, index
    return found


def fractal_dimension(lines: Sequence[np.ndarray], field_width: float) -> float | None:
    """By box counting. The boxes are shares of the field, so the picture's resolution does not matter."""
    sizes = [field_width / boxes for boxes in _BOXES_ACROSS if field_width / boxes >= _SMALLEST_BOX]
    if not lines or len(sizes) < _LEAST_BOX_SIZES:
        return None
    points = np.concatenate(lines)
    points = points - points.mean(0)

    def boxes_touched(size: float, shift: float) -> int:
        cells = np.floor(points / size + [shift, (3 * shift) % 1]).astype(int)
        cells -= cells.min(0)
        return int(np.count_nonzero(np.bincount(cells[:, 0] * (cells[:, 1].max() + 1) + cells[:, 1])))

    counts = [np.mean([boxes_touched(size, shift) for shift in _GRID_SHIFTS]) for size in sizes]
    return float(-np.polyfit(np.log(sizes), np.log(counts), 1)[0])
