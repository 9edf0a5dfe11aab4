"""From a chain of skeleton pixels to a smooth line midway between the vessel's edges, with its widths."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from nnunetv2_swinmamba.vessels.skeleton import Chain

# Lengths are in pixels, or in radii of the vessel.
_LEAST_SMOOTHING, _SMOOTHING_RADII = 4.0, 1.0  # the standard deviation along the line
_RAY_STEP = 0.5
_RAY_RADII, _RAY_MARGIN = 1.3, 2.0  # an edge that lies farther than both together is another vessel's
_JUNCTION_RADII = 1.3  # this near a junction, the vessels are merged
_TIP_RADII = 1.0  # and this near a free end, the skeleton strays
_LEAST_POINTS = 3
# Looking for a free end with three rays. At this offset, a round cap is 0.29 radii shorter than at its tip.
_CAP_OFFSET, _ROUND_CAP_SHORTFALL = 0.7, 0.15
_THINNEST_CAP = 2.2  # a smaller radius shows no shape, so the end is put midway between the two
_DIRECTION_RADII, _LEAST_DIRECTION_SPAN = 8, 30


@dataclass
class CentreLine:
    points: np.ndarray  # (points, 2): row and column, about a pixel apart
    widths: np.ndarray  # (points,): NaN where the width cannot be read
    radius: float  # on average

    def reversed(self) -> "CentreLine":
        return CentreLine(self.points[::-1], self.widths[::-1], self.radius)

    def direction(self) -> tuple[np.ndarray, np.ndarray]:
        """The straight line through its first stretch: a point on it, and the unit vector that leads away."""
        stretch = self.points[: int(max(_DIRECTION_RADII * self.radius, _LEAST_DIRECTION_SPAN))]
        slope = (np.arange(len(stretch)) - (len(stretch) - 1) / 2) @ stretch
        return stretch.mean(0), _unit(slope)


def distances_along(points: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.hypot(*(points[1:] - points[:-1]).T).cumsum()])


def evenly_spaced(points: np.ndarray) -> np.ndarray:
    along = distances_along(points)
    places = np.linspace(0, along[-1], max(2, round(along[-1]) + 1))
    return np.stack([np.interp(places, along, coordinate) for coordinate in points.T], 1)


@lru_cache(maxsize=256)
def gaussian(spread: float) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-int(3 * spread), int(3 * spread) + 1) / spread) ** 2)
    return weights / weights.sum()


def smoothed(points: np.ndarray, radius: float) -> np.ndarray:
    """What a Gaussian takes away is smoothed and given back, so that bends do not shrink."""
    spread = round(min(max(_LEAST_SMOOTHING, _SMOOTHING_RADII * radius), (len(points) - 1) / 3), 1)
    weights = gaussian(spread)
    reach = min(len(weights) // 2, len(points) - 1)
    weights = weights[len(weights) // 2 - reach : len(weights) // 2 + reach + 1]

    def blurred(line: np.ndarray) -> np.ndarray:
        # Mirrored through each end, a straight line goes on straight.
        longer = np.concatenate(
            [2 * line[0] - line[reach:0:-1], line, 2 * line[-1] - line[-2 : -reach - 2 : -1]]
        )
        return np.convolve(longer, weights / weights.sum(), "valid")

    line = points[:, 0] + 1j * points[:, 1]  # one convolution for both coordinates
    line = (once := blurred(line)) + blurred(line - once)
    return np.stack([line.real, line.imag], 1)


def centre_line(chain: Chain, mask: np.ndarray, at_junction: tuple[bool, bool], is_ring: bool) -> CentreLine:
    """The stretch of the chain that is clear of its junctions and tips. `mask` is uint8."""
    radius, along = float(np.median(chain.radii)), distances_along(chain.points)
    first, last = (
        0 if is_ring else _JUNCTION_RADII * end_radius + 1 if joined else _TIP_RADII * radius
        for joined, end_radius in zip(at_junction, chain.radii[[0, -1]], strict=True)
    )
    is_clear = (along >= first) & (along <= along[-1] - last)
    if is_clear.sum() < _LEAST_POINTS:
        points = evenly_spaced(chain.points[[0, -1]] if chain.start != chain.end else chain.points)
        return CentreLine(points, np.full(len(points), np.nan), radius)
    points = smoothed(evenly_spaced(chain.points[is_clear]), radius)
    reach = _RAY_RADII * chain.radii[is_clear].max() + _RAY_MARGIN
    for _ in range(2):  # the second time, the rays are square to the vessel even where the skeleton strayed
        tangents = _unit(
            np.concatenate([points[1:2] - points[:1], points[2:] - points[:-2], points[-1:] - points[-2:-1]])
        )
        normals = tangents[:, ::-1] * [1, -1]
        left, right = distances_to_edge(mask, points, np.stack([normals, -normals]), reach)
        shift = np.where(np.isnan(left + right), 0, (left - right) / 2)
        points = smoothed(points + shift[:, None] * normals, radius)
    widths = np.where(
        left + right > 0, left + right, np.nan
    )  # smoothing can take a sharp bend off its vessel
    readable = widths[np.isfinite(widths)]
    return CentreLine(points, widths, float(readable.mean()) / 2 if len(readable) else radius)


def distances_to_edge(
    mask: np.ndarray, starts: np.ndarray, directions: np.ndarray, reach: float
) -> np.ndarray:
    """How much vessel each ray passes before it leaves it. NaN if it is still inside after `reach`.

    The interpolated mask is summed along the ray, which is right on average in every direction.
    """
    steps = np.arange(_RAY_STEP / 2, reach + 1, _RAY_STEP)
    places = [starts[..., axis, None] + directions[..., axis, None] * steps for axis in (0, 1)]
    values = ndimage.map_coordinates(mask, places, np.float32, order=1, mode="nearest")
    falling = np.minimum.accumulate(values, -1)
    # What lies behind the first dip below a half is a neighbour.
    has_left = np.logical_or.accumulate((falling < 0.5) & (values > falling), -1)
    passed = _RAY_STEP * np.where(has_left, 0, values).sum(-1)
    return np.where(falling[..., -1] < 0.5, passed, np.nan)


def free_end(line: CentreLine, mask: np.ndarray) -> np.ndarray:
    """Where the vessel ends before the line's first point: at a flat cut, or in the centre of a round cap."""
    start, outwards = (
        line.points[0],
        _unit(line.points[0] - line.points[min(len(line.points) - 1, int(line.radius) + 2)]),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        to_border = np.nanmin(
            np.abs((np.where(outwards > 0, np.array(mask.shape), 0) - 0.5 - start) / outwards), initial=np.inf
        )
    radius = line.widths[0] / 2 if np.isfinite(line.widths[0]) else line.radius
    starts = start + np.outer([0, -_CAP_OFFSET, _CAP_OFFSET], radius * outwards[::-1] * [1, -1])
    tip, *sides = distances_to_edge(mask, starts, outwards, 5 * line.radius + 2 * _RAY_MARGIN)
    if np.isnan(tip):  # the vessel leaves the picture
        return start + outwards * (to_border if to_border < 5 * line.radius + 2 * _RAY_MARGIN else 0)
    is_round = tip - sum(sides) / 2 > _ROUND_CAP_SHORTFALL * radius if radius > _THINNEST_CAP else 0.5
    return start + outwards * max(0, min(tip - radius * is_round, to_border))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.hypot(vectors[..., :1], vectors[..., 1:]), 1e-9)
