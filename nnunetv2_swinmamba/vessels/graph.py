"""A mask as a graph: segments with sub-pixel centre lines, and the junctions where they meet."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.vessels.centre_line import CentreLine, centre_line, free_end, gaussian, median
from nnunetv2_swinmamba.vessels.cleaning import without_pinholes
from nnunetv2_swinmamba.vessels.kernels import evenly_spaced
from nnunetv2_swinmamba.vessels.skeleton import Chain, Skeleton

# Two vessels that cross at a shallow angle give two forks, this many radii apart at most.
_LONGEST_CROSSING = 8
_STRAIGHT_ON = np.cos(np.radians(30))  # a vessel turns by less than this where it crosses another
_ROUGHLY_ON = np.cos(np.radians(60))  # which is enough where four arms already meet in one place
_LEAST_CROSSING_ANGLE = np.sin(np.radians(12))
_PULL_TO_THE_SKELETON = 0.003  # steadies a junction's place where its vessels are nearly parallel
# In radii. If the vessels' lines meet farther off, or less exactly, they are too bent to be followed.
_FARTHEST_MOVE = 4
_LARGEST_MISS = 0.15
_CALIBRE_SMOOTHING = 6.0  # pixels along the vessel, which evens out the steps of its edges
_LEAST_WIDTHS = 3
_LEAST_SHARE = 0.35  # of its fullest neighbour's, so that a vessel narrower than a pixel stays whole


@dataclass
class Segment:
    """A vessel between two junctions or ends."""

    points: np.ndarray  # (points, 2): row and column, from end to end
    clear: CentreLine  # the stretch that is clear of junctions and tips
    junctions: tuple[int | None, int | None]  # indices into the graph's; None at a free end

    @cached_property
    def widths(self) -> np.ndarray:
        """In pixels, for each of `points`. NaN within junctions and tips, and where an edge is not found."""
        _, nearest = KDTree(self.clear.points).query(self.points, distance_upper_bound=1)
        return np.append(self.clear.widths, np.nan)[nearest]

    @cached_property
    def calibre(self) -> float | None:
        """The median width in pixels."""
        widths = self.smoothed_widths(_CALIBRE_SMOOTHING)
        readable = widths[np.isfinite(widths)]
        return median(readable) if len(readable) >= _LEAST_WIDTHS else None

    def smoothed_widths(self, smoothing: float) -> np.ndarray:
        """Along `clear`, and NaN where they cannot be read."""
        is_read, weights = np.isfinite(self.clear.widths), gaussian(round(smoothing, 1))
        middle = slice(len(weights) // 2, len(weights) // 2 + len(is_read))
        total, share = (
            np.convolve(values, weights)[middle]
            for values in (np.where(is_read, self.clear.widths, 0), is_read)
        )
        return np.where(is_read, total / np.maximum(share, 1e-9), np.nan)


class Arm(NamedTuple):
    segment: int
    direction: np.ndarray  # a unit vector that leads away from the junction


class Junction(NamedTuple):
    place: np.ndarray  # row and column
    kind: Literal["bifurcation", "crossing", "complex"]
    arms: list[Arm]


class VesselGraph(NamedTuple):
    segments: list[Segment]
    junctions: list[Junction]


def vessel_graph(mask: np.ndarray, added: np.ndarray | None = None) -> VesselGraph:
    """Find the centre lines of a mask's vessels, their widths, and the junctions where they meet.

    Args:
        mask: (H, W), non-zero for vessel, with square pixels.
        added: bool (H, W). No width is read on or beside these pixels, which only say that a vessel goes on.

    Returns:
        `segments`, each with `points`, `widths`, `calibre` and `junctions`, and `junctions`, each with
        `place`, `kind` and `arms`. All lengths are in pixels.

    Raises:
        InputError: The mask is noise, has a solid part, or has another shape.

    Example:
        >>> widest = max(vessel_graph(mask).segments, key=lambda segment: segment.calibre or 0)
    """
    if np.ndim(mask) != 2:
        raise InputError(f"a mask has the shape (H, W), not {np.shape(mask)}")
    return graph_of_shares(np.asarray(mask, bool), added)


def graph_of_shares(shares: np.ndarray, added: np.ndarray | None) -> VesselGraph:
    """`vessel_graph` for pixels that are partly vessel, from 0 to 1. Their shares add up to the widths."""
    mask = shares if shares.dtype == bool else shares > _LEAST_SHARE * _most_nearby(shares)
    pixels = without_pinholes(mask).astype(np.uint8, order="C")
    skeleton = Skeleton(pixels)
    shares = np.maximum(shares, pixels > mask, dtype=np.float32, order="C")
    lines = {}
    for chain in skeleton.chains():
        at_junction = skeleton.is_junction(chain.start), skeleton.is_junction(chain.end)
        is_speck = not any(at_junction) and chain.length <= 2 * chain.radii.max() + 1
        if not is_speck:
            lines[chain] = centre_line(
                chain, shares, at_junction, chain.start == chain.end and not at_junction[0]
            )
    for link in list(lines):
        if _is_within_a_crossing(link, skeleton, lines):
            skeleton.contract(link)
            del lines[link]
    if added is not None and added.any():
        _forget_widths_near(added, list(lines.values()))

    numbers = {chain: number for number, chain in enumerate(lines)}
    nodes = {node: number for number, node in enumerate(filter(skeleton.is_junction, list(skeleton.at)))}
    junctions = [_junction(node, skeleton, lines, numbers) for node in nodes]
    segments = []
    for chain, line in lines.items():
        ends, points = (nodes.get(chain.start), nodes.get(chain.end)), line.points
        if chain.start != chain.end or ends[0] is not None:
            for end, outwards in zip(ends, (line, line.reversed), strict=True):
                points = (
                    np.vstack([free_end(outwards, pixels), points])
                    if end is None
                    else _led_to(junctions[end].place, points, outwards)
                )[::-1]
        segments.append(Segment(evenly_spaced(points.copy()), line, ends))
    return VesselGraph(segments, junctions)


def _most_nearby(values: np.ndarray) -> np.ndarray:
    """Within 3 × 3 pixels. SciPy's `maximum_filter` takes several times as long."""
    padded = np.pad(values, 1)
    tall = np.maximum(np.maximum(padded[:-2], padded[1:-1]), padded[2:])
    return np.maximum(np.maximum(tall[:, :-2], tall[:, 1:-1]), tall[:, 2:])


def _leaving(node: int, skeleton: Skeleton, lines: dict[Chain, CentreLine]) -> list[tuple[Chain, CentreLine]]:
    return [
        (chain, lines[chain] if end == 0 else lines[chain].reversed)
        for chain in dict.fromkeys(skeleton.at[node])
        for end, at in enumerate((chain.start, chain.end))
        if at == node
    ]


def _is_within_a_crossing(link: Chain, skeleton: Skeleton, lines: dict[Chain, CentreLine]) -> bool:
    """Whether the two forks that it joins are two straight vessels that pass over each other."""
    radius = link.radii.max()
    is_short = link.length < _LONGEST_CROSSING * radius and link.start != link.end
    if not is_short or any(len(skeleton.at[node]) != 3 for node in (link.start, link.end)):
        return False
    before, after = (
        [line.direction for chain, line in _leaving(node, skeleton, lines) if chain is not link]
        for node in (link.start, link.end)
    )

    def goes_on(one: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray]) -> bool:
        misses_by = abs(_cross(one[1] - other[1], one[0] - other[0])) / 2
        return bool(-one[1] @ other[1] > _STRAIGHT_ON and misses_by < radius)

    return abs(_cross(before[0][1], before[1][1])) > _LEAST_CROSSING_ANGLE and any(
        all(map(goes_on, before, partners)) for partners in (after, after[::-1])
    )


def _cross(first: np.ndarray, second: np.ndarray) -> float:
    return float(first[0] * second[1] - first[1] * second[0])


def _junction(
    node: int, skeleton: Skeleton, lines: dict[Chain, CentreLine], numbers: dict[Chain, int]
) -> Junction:
    """It lies where the vessels' lines meet. The skeleton forks later, where they have come apart."""
    leaving = _leaving(node, skeleton, lines)
    ends = [(chain, 0 if line is lines[chain] else -1) for chain, line in leaving]
    rough = np.mean([chain.points[end] for chain, end in ends], 0)
    through, directions = np.swapaxes([line.direction for _, line in leaving], 0, 1)
    normals = directions[:, ::-1] * [1, -1]
    move = np.linalg.solve(
        normals.T @ normals + _PULL_TO_THE_SKELETON * np.eye(2),
        normals.T @ ((through - rough) * normals).sum(1),
    )
    radius = max(chain.radii[end] for chain, end in ends)
    largest_miss = np.abs(((through - rough - move) * normals).sum(1)).max()
    is_plausible = np.hypot(*move) < _FARTHEST_MOVE * radius and largest_miss < _LARGEST_MISS * radius + 0.5
    arms = [Arm(numbers[chain], direction) for (chain, _), direction in zip(leaving, directions, strict=True)]
    is_crossing = len(arms) == 4 and any(
        min(-directions[0] @ directions[a], -directions[b] @ directions[c]) > _ROUGHLY_ON
        for a, b, c in ((1, 2, 3), (2, 1, 3), (3, 1, 2))
    )
    return Junction(
        rough + move * is_plausible,
        "bifurcation" if len(arms) == 3 else "crossing" if is_crossing else "complex",
        arms,
    )


def _led_to(place: np.ndarray, points: np.ndarray, outwards: CentreLine) -> np.ndarray:
    """The points with `place` in front, and without those that lie behind it or hard by it."""
    is_ahead = (points - place) @ outwards.direction[1] > 2 * outwards.radius
    return np.vstack([place, points[is_ahead.argmax() if is_ahead.any() else -1 :]])


def _forget_widths_near(added: np.ndarray, lines: list[CentreLine]) -> None:
    """A vessel also tapers towards a gap, so its own width on either side of one is left out too."""
    if not lines:
        return
    points = np.rint(np.concatenate([line.points for line in lines])).astype(int)
    is_added = np.zeros(len(points), bool)
    for offset in ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)):
        rows, columns = (points + offset).clip(0, np.subtract(added.shape, 1)).T
        is_added |= added[rows, columns]
    ends = np.cumsum([len(line.points) for line in lines])
    for line, is_gap in zip(lines, np.split(is_added, ends[:-1]), strict=True):
        if is_gap.any():
            usual = np.nanmax(line.widths, initial=1)
            line.widths[ndimage.binary_dilation(is_gap, iterations=round(usual) + 2)] = np.nan
