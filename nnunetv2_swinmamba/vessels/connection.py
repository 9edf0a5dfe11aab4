"""Joining a mask's fragments along paths that the network finds probable, and dropping stray islands."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from nnunetv2_swinmamba.vessels.bridges import find_bridges
from nnunetv2_swinmamba.vessels.skeleton import thinned

_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
_COST_OF_A_FAINT_PIXEL = -math.log(0.1)
_TIP_LENGTH = 0.1  # of `Limits.nearby`


@dataclass(frozen=True)
class Limits:
    """How far the connection step may go, at the scale that the network sees."""

    least_probability: float = 0.1  # no bridge crosses a pixel below this, so an occlusion stays open
    bridge_cost: float = 60.0  # the most that a bridge's sum of -log(probability) may be
    # An island is dropped only if it is small both in itself and beside the largest tree, and never sure.
    island_pixels: int = 200
    island_share: float = 0.1
    sure: float = 0.9

    @property
    def nearby(self) -> int:
        """In pixels: how far the faintest bridge reaches."""
        return math.ceil(self.bridge_cost / _COST_OF_A_FAINT_PIXEL)

    def scaled(self, zoom: float) -> "Limits":
        """For an image that is this many times as wide as what the network saw."""
        return replace(
            self, bridge_cost=self.bridge_cost * zoom, island_pixels=round(self.island_pixels * zoom**2)
        )


_DEFAULT_LIMITS = Limits()


def connect_vessels(
    mask: np.ndarray, probabilities: np.ndarray, limits: Limits = _DEFAULT_LIMITS
) -> np.ndarray:
    kept = drop_islands(mask, probabilities >= limits.sure, limits)
    return continue_ends(join_fragments(kept, probabilities, limits), probabilities, limits)


def drop_islands(mask: np.ndarray, sure: np.ndarray, limits: Limits) -> np.ndarray:
    """Drops the small fragments that hold no sure pixel."""
    fragments = ndimage.label(mask, _EIGHT_NEIGHBOURS)[0][mask]
    sizes = np.bincount(fragments, minlength=1)
    is_kept = sizes >= min(limits.island_pixels, limits.island_share * sizes.max())
    is_kept[fragments[sure[mask]]] = True
    kept = np.zeros_like(mask)
    kept[mask] = is_kept[fragments]
    return kept


def join_fragments(mask: np.ndarray, probabilities: np.ndarray, limits: Limits) -> np.ndarray:
    """Adds a minimum spanning forest of bridges, each one pixel wide."""
    fragments, count = ndimage.label(mask, _EIGHT_NEIGHBOURS)
    if count < 2:
        return mask
    bridges = find_bridges(fragments, probabilities, limits.least_probability, limits.bridge_cost)
    trees = DisjointSet(range(1, count + 1))
    joined = mask.copy()
    for bridge, pair in enumerate(bridges.fragments):
        if trees.merge(*pair):
            bridges.draw(bridge, joined)
    return joined


def continue_ends(mask: np.ndarray, probabilities: np.ndarray, limits: Limits) -> np.ndarray:
    """Leads each free end on to a vessel that it does not touch nearby.

    Vessels cross, so both sides of a break often belong to one fragment, and `join_fragments` leaves it open.
    """
    joined, radius = mask.copy(), limits.nearby
    for end in _free_ends(mask):
        corner = np.maximum(end - radius, 0)
        window = tuple(map(slice, corner, end + radius + 1))
        _continue_end(joined[window], probabilities[window], tuple(end - corner), limits)
    return joined


def _free_ends(mask: np.ndarray) -> np.ndarray:
    """(ends, 2): rows and columns."""
    points = thinned(mask)
    rows, columns = points.T + 1
    line = np.zeros(np.add(mask.shape, 2), np.uint8)
    line[rows, columns] = 1
    around = sum(line[rows + down, columns + right] for down, right in product((-1, 0, 1), repeat=2))
    return points[around == 2]


def _continue_end(mask: np.ndarray, probabilities: np.ndarray, end: tuple[int, ...], limits: Limits) -> None:
    """Draws into this window of the mask."""
    pieces, count = ndimage.label(mask, _EIGHT_NEIGHBOURS)
    if count < 2:
        return
    probable, _ = ndimage.label(mask | (probabilities >= limits.least_probability), _EIGHT_NEIGHBOURS)
    own = pieces == pieces[end]
    others = mask & ~own & (probable == probable[end])
    if not others.any():
        return
    # The bridge starts at the end itself: from the vessel's side, it would be a rung to its neighbour.
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    distance = np.hypot(rows - end[0], columns - end[1])
    tip = own & (distance <= distance[~own].min() + _TIP_LENGTH * limits.nearby)
    bridges = find_bridges(
        tip + 2 * others, probabilities * ~own, limits.least_probability, limits.bridge_cost
    )
    if len(bridges.fragments):
        bridges.draw(0, mask)
