"""From a chain of skeleton pixels to a smooth line midway between the vessel's edges, with its widths."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from nnunetv2_swinmamba.vessels.kernels import (
    blurred,
    centred,
    distance_to_edge,
    distances_along,
    evenly_spaced,
)
from nnunetv2_swinmamba.vessels.skeleton import Chain

# Lengths are in pixels, or in radii of the vessel.
_LEAST_SMOOTHING = 4.0  # the standard deviation along the line
_SMOOTHING_RADII = 1.0
_RAY_RADII = 1.3  # an edge that lies farther than this and the margin together is another vessel's
_RAY_MARGIN = 2.0
_JUNCTION_RADII = 1.3  # this near a junction, the vessels are merged
_TIP_RADII = 1.0  # and this near a free end, the skeleton strays
_LEAST_POINTS = 3
# Looking for a free end with three rays. At this offset, a round cap is 0.29 radii shorter than at its tip.
_CAP_OFFSET = 0.7
_ROUND_CAP_SHORTFALL = 0.15
_CAP_RAY_RADII = 5
_THINNEST_CAP = 2.2  # a smaller radius shows no shape, so the end is put midway between the two
_DIRECTION_RADII = 8
_LEAST_DIRECTION_SPAN = 30


@dataclass
class CentreLine:
    points: np.ndarray  # (points, 2): row and column, about a pixel apart
    widths: np.ndarray  # (points,): NaN where the width cannot be read
    radius: float  # on average

    @cached_property
    def reversed(self) -> "CentreLine":
        return CentreLine(self.points[::-1], self.widths[::-1], self.radius)

    @cached_property
    def direction(self) -> tuple[np.ndarray, np.ndarray]:
        """The straight line through its first stretch: a point on it, and the unit vector that leads away."""
        stretch = self.points[: int(max(_DIRECTION_RADII * self.radius, _LEAST_DIRECTION_SPAN))]
        slope = (np.arange(len(stretch)) - (len(stretch) - 1) / 2) @ stretch
        return stretch.sum(0) / len(stretch), _unit(slope)


def median(values: np.ndarray) -> float:
    """NumPy's own takes ten times as long for a few values."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


@lru_cache(maxsize=256)
def gaussian(spread: float) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-int(3 * spread), int(3 * spread) + 1) / spread) ** 2)
    return weights / weights.sum()


def smoothed(points: np.ndarray, radius: float) -> np.ndarray:
    """What a Gaussian takes away is smoothed and given back, so that bends do not shrink."""
    spread = round(min(max(_LEAST_SMOOTHING, _SMOOTHING_RADII * radius), (len(points) - 1) / 3), 1)
    weights = gaussian(spread)
    if (excess := len(weights) // 2 - len(points) + 1) > 0:
        weights = weights[excess:-excess] / weights[excess:-excess].sum()
    once = blurred(points, weights)
    return once + blurred(points - once, weights)


def centre_line(chain: Chain, mask: np.ndarray, at_junction: tuple[bool, bool], is_ring: bool) -> CentreLine:
    """The stretch of the chain that is clear of its junctions and tips."""
    radius = median(chain.radii)
    along = distances_along(chain.points)
    first, last = (
        0 if is_ring else _JUNCTION_RADII * chain.radii[end] + 1 if joined else _TIP_RADII * radius
        for joined, end in zip(at_junction, (0, -1), strict=True)
    )
    clear = slice(along.searchsorted(first), along.searchsorted(along[-1] - last, "right"))
    if clear.stop - clear.start < _LEAST_POINTS:
        points = evenly_spaced(chain.points[[0, -1]] if chain.start != chain.end else chain.points)
        return CentreLine(points, np.full(len(points), np.nan), radius)
    points = smoothed(evenly_spaced(chain.points[clear]), radius)
    reach = _RAY_RADII * chain.radii[clear].max() + _RAY_MARGIN
    for _ in range(2):  # the second time, the rays are square to the vessel even where the skeleton strayed
        points, widths = centred(mask, points, reach)
        points = smoothed(points, radius)
    readable = widths[np.isfinite(widths)]
    return CentreLine(points, widths, float(readable.sum()) / len(readable) / 2 if len(readable) else radius)


def free_end(line: CentreLine, mask: np.ndarray) -> np.ndarray:
    """Where the vessel ends before the line's first point: at a flat cut, or in the centre of a round cap."""
    start = line.points[0]
    outwards = _unit(start - line.points[min(len(line.points) - 1, int(line.radius) + 2)])
    (row, column), (down, right) = start.tolist(), outwards.tolist()
    to_border = min(
        abs((side * (step > 0) - 0.5 - place) / step) if step else math.inf
        for side, place, step in zip(mask.shape, (row, column), (down, right), strict=True)
    )
    radius = line.widths[0] / 2 if math.isfinite(line.widths[0]) else line.radius
    reach = _CAP_RAY_RADII * line.radius + 2 * _RAY_MARGIN
    tip, *sides = (
        distance_to_edge(mask, row + offset * right, column - offset * down, down, right, reach)
        for offset in (0, -_CAP_OFFSET * radius, _CAP_OFFSET * radius)
    )
    if math.isnan(tip):  # the vessel leaves the picture
        return start + outwards * (to_border if to_border < reach else 0)
    if radius <= _THINNEST_CAP:
        cap = radius / 2
    else:
        cap = radius if tip - sum(sides) / 2 > _ROUND_CAP_SHORTFALL * radius else 0
    return start + outwards * max(0, min(tip - cap, to_border))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(math.hypot(vector[0], vector[1]), 1e-9)
