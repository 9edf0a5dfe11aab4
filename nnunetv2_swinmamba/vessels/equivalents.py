"""The central retinal artery and vein equivalents of Knudtson et al. (Curr. Eye Res. 27(3), 2003).

They are found on each of several circles in the zone, and averaged. With one width for each trunk instead, a
single stretch where two vessels touch would decide the result.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnunetv2_swinmamba.vessels.graph import Segment

ZONE = (1.0, 1.5)  # disc diameters from the disc's centre
CIRCLES = np.linspace(*ZONE, 21)
_MARGIN = 0.1  # widths are also read this far beyond the zone, for a segment that barely enters it
_LEAST_WIDTHS = 3
_WIDEST = 6
_FEWEST = 4  # vessels on a circle


class Stretch(NamedTuple):
    """The part of a segment that lies in the zone."""

    segment: int
    width: float
    crosses: np.ndarray  # bool, for each circle
    junctions: tuple[int | None, ...]  # the segment's, with the one nearer the disc first


class Equivalent(NamedTuple):
    width: float
    segments: set[int]  # those that were among the widest on most of their circles


def knudtson(widths: Sequence[float], branching: float) -> float:
    """The widest is paired with the narrowest until one is left. An odd one in the middle waits a round."""
    while len(widths) > 1:
        ordered = sorted(widths)
        pairs = len(ordered) // 2
        widths = [branching * math.hypot(ordered[n], ordered[-1 - n]) for n in range(pairs)]
        widths += ordered[pairs:-pairs]
    return widths[0]


def stretches_in_zone(segments: Sequence[Segment], centre: np.ndarray, diameter: float) -> list[Stretch]:
    """Those with a width, from the disc outwards."""
    found = []
    for index, segment in enumerate(segments):
        distances = np.hypot(*(segment.points - centre).T) / diameter
        crosses = (distances.min() <= CIRCLES) & (distances.max() > CIRCLES)
        if not crosses.any():
            continue
        where_read = np.hypot(*(segment.clear.points - centre).T) / diameter
        is_near = (where_read > ZONE[0] - _MARGIN) & (where_read < ZONE[1] + _MARGIN)
        widths = segment.clear.widths[is_near & np.isfinite(segment.clear.widths)]
        if len(widths) >= _LEAST_WIDTHS:
            junctions = segment.junctions[:: 1 if distances[0] < distances[-1] else -1]
            found.append((distances.min(), Stretch(index, widths.mean(), crosses, junctions)))
    return [stretch for _, stretch in sorted(found, key=lambda pair: pair[0])]


def equivalent(stretches: Sequence[Stretch], branching: float) -> Equivalent | None:
    """Of the arteries' stretches, or the veins'. None if most circles have too few vessels."""
    trees = _trees(stretches)
    results = []
    uses: defaultdict[int, int] = defaultdict(int)
    for circle in range(len(CIRCLES)):
        crossing = ([each for each in tree if each.crosses[circle]] for tree in trees)
        vessels = [(_trunk_width(branches, branching), branches) for branches in crossing if branches]
        widest = sorted(vessels, key=lambda vessel: vessel[0])[-_WIDEST:]
        if len(widest) >= _FEWEST:
            results.append(knudtson([width for width, _ in widest], branching))
            for branch in (branch for _, branches in widest for branch in branches):
                uses[branch.segment] += 1
    if len(results) < len(CIRCLES) / 2:
        return None
    used = {each.segment for each in stretches if uses[each.segment] >= each.crosses.sum() / 2}
    return Equivalent(float(np.mean(results)), used)


def _trees(stretches: Sequence[Stretch]) -> list[list[Stretch]]:
    """Each vessel with the branches that it gives off in the zone, so that it counts once."""
    trees = []
    arriving: defaultdict[int | None, list[list[Stretch]]] = defaultdict(list)
    for stretch in stretches:
        inner, outer = stretch.junctions
        if inner is not None and len(arriving[inner]) == 1:  # two that arrive cross each other
            (tree,) = arriving[inner]
        else:
            tree = []
            trees.append(tree)
        tree.append(stretch)
        arriving[outer].append(tree)
    return trees


def _trunk_width(branches: Sequence[Stretch], branching: float) -> float:
    """By the same formula, which would take a vessel with a twig for narrower than itself."""
    widths = [branch.width for branch in branches]
    return max(*widths, knudtson(widths, branching))
