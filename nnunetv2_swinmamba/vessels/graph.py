"""A mask as a graph: segments with sub-pixel centre lines, and the junctions where they meet."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from nnunetv2_swinmamba.vessels.centre_line import CentreLine, centre_line, evenly_spaced, free_end, gaussian
from nnunetv2_swinmamba.vessels.skeleton import Chain, Skeleton

# Two vessels that cross at a shallow angle give two forks, this many radii apart at most.
_LONGEST_CROSSING = 8
_STRAIGHT_ON = np.cos(np.radians(30))  # a vessel turns by less than this where it crosses another
_LEAST_CROSSING_ANGLE = np.sin(np.radians(12))
_PULL_TO_THE_SKELETON = 0.003  # steadies a junction's place where its vessels are nearly parallel
# In radii. If the vessels' lines meet farther off, or less exactly, they are too bent to be followed.
_FARTHEST_MOVE, _LARGEST_MISS = 4, 0.15
_CALIBRE_SMOOTHING = 6.0  # pixels along the vessel, which evens out the steps of its edges
_LEAST_WIDTHS = 3


@dataclass
class Segment:
    """A vessel between two junctions or ends."""

    points: np.ndarray  # (points, 2): row and column, from end to end
    clear: CentreLine  # the stretch that is clear of junctions and tips
    junctions: tuple[int | None, int | None]  # indices into the graph's; None at a free end

    @cached_property
    def calibre(self) -> float | None:
        widths = self.widths(_CALIBRE_SMOOTHING)
        readable = widths[np.isfinite(widths)]
        return float(np.median(readable)) if len(readable) >= _LEAST_WIDTHS else None

    def widths(self, smoothing: float) -> np.ndarray:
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
    """No width is read on or beside the pixels of `added`, which only say that the vessel goes on."""
    skeleton, pixels = Skeleton(mask), mask.astype(np.uint8)
    lines = {}
    for chain in skeleton.chains():
        at_junction = skeleton.is_junction(chain.start), skeleton.is_junction(chain.end)
        is_speck = not any(at_junction) and chain.length <= 2 * chain.radii.max() + 1
        if not is_speck:
            lines[chain] = centre_line(
                chain, pixels, at_junction, chain.start == chain.end and not at_junction[0]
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
            for end, outwards in zip(ends, (line, line.reversed()), strict=True):
                points = (
                    np.vstack([free_end(outwards, pixels), points])
                    if end is None
                    else _led_to(junctions[end].place, points, outwards)
                )[::-1]
        segments.append(Segment(evenly_spaced(points), line, ends))
    return VesselGraph(segments, junctions)


def _leaving(node: int, skeleton: Skeleton, lines: dict[Chain, CentreLine]) -> list[tuple[Chain, CentreLine]]:
    return [
        (chain, lines[chain] if end == 0 else lines[chain].reversed())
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
        [line.direction() for chain, line in _leaving(node, skeleton, lines) if chain is not link]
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
    through, directions = np.swapaxes([line.direction() for _, line in leaving], 0, 1)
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
        min(-directions[0] @ directions[a], -directions[b] @ directions[c]) > _STRAIGHT_ON
        for a, b, c in ((1, 2, 3), (2, 1, 3), (3, 1, 2))
    )
    return Junction(
        rough + move * is_plausible,
        "bifurcation" if len(arms) == 3 else "crossing" if is_crossing else "complex",
        arms,
    )


def _led_to(place: np.ndarray, points: np.ndarray, outwards: CentreLine) -> np.ndarray:
    """The points with `place` in front, and without those that lie behind it or hard by it."""
    is_ahead = (points - place) @ outwards.direction()[1] > 2 * outwards.radius
    return np.vstack([place, points[is_ahead.argmax() if is_ahead.any() else -1 :]])


def _forget_widths_near(added: np.ndarray, lines: list[CentreLine]) -> None:
    """A vessel also tapers towards a gap, so its own width on either side of one is left out too."""
    for line in lines:
        is_added = np.zeros(len(line.points), bool)
        for offset in ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)):
            rows, columns = (np.rint(line.points).astype(int) + offset).clip(0, np.subtract(added.shape, 1)).T
            is_added |= added[rows, columns]
        if is_added.any():
            usual = np.nanmax(line.widths, initial=1)
            line.widths[ndimage.binary_dilation(is_added, iterations=round(usual) + 2)] = np.nan
