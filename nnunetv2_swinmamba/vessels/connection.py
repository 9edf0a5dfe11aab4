"""Joining a mask's fragments along paths that the network finds probable, and dropping stray islands."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from skimage.morphology import skeletonize

_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
_COST_ON_A_VESSEL = 1e-3  # not 0, which a sparse graph takes for no edge
_COST_OF_A_FAINT_PIXEL = -math.log(0.1)
_TILE = 1024  # the search goes tile by tile, which bounds its memory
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
    fragments, _ = ndimage.label(mask, _EIGHT_NEIGHBOURS)
    sizes = np.bincount(fragments[mask], minlength=1)
    kept = sizes >= min(limits.island_pixels, limits.island_share * sizes.max())
    kept[fragments[sure]] = True
    return mask & kept[fragments]


class _Bridges(NamedTuple):
    """The cheapest bridge between each two neighbouring fragments of one tile."""

    cost: np.ndarray  # (bridges,)
    fragments: np.ndarray  # (bridges, 2)
    middle: np.ndarray  # (bridges, 2): the two nodes where its halves meet
    previous: np.ndarray  # (nodes,): the next node towards the nearest fragment, negative on it
    pixels: np.ndarray  # (nodes, 2): row and column in the image

    def draw(self, bridge: int, mask: np.ndarray) -> None:
        for node in self.middle[bridge]:
            while node >= 0:
                mask[tuple(self.pixels[node])] = True
                node = self.previous[node]


def join_fragments(mask: np.ndarray, probabilities: np.ndarray, limits: Limits) -> np.ndarray:
    """Adds a minimum spanning forest of bridges, each one pixel wide."""
    fragments, count = ndimage.label(mask, _EIGHT_NEIGHBOURS)
    if count < 2:
        return mask
    overlap = int(limits.bridge_cost / np.log(2)) + 3  # a pixel costs at least log 2, so no bridge is longer
    tiles = [
        _find_bridges(fragments, probabilities, corner, _TILE + overlap, limits)
        for corner in product(*(range(0, side, _TILE) for side in mask.shape))
    ]
    cheapest_first = sorted(
        (cost, number, bridge) for number, tile in enumerate(tiles) for bridge, cost in enumerate(tile.cost)
    )
    trees, joined = DisjointSet(range(1, count + 1)), mask.copy()
    for _, number, bridge in cheapest_first:
        tile = tiles[number]
        if trees.merge(*tile.fragments[bridge]):
            tile.draw(bridge, joined)
    return joined


def continue_ends(mask: np.ndarray, probabilities: np.ndarray, limits: Limits) -> np.ndarray:
    """Leads each free end on to a vessel that it does not touch nearby.

    Vessels cross, so both sides of a break often belong to one fragment, and `join_fragments` leaves it open.
    """
    joined, radius = mask.copy(), limits.nearby
    # An image that is larger than what the network saw has no more ends to show.
    for end in _free_ends(mask, step=max(1, radius // _DEFAULT_LIMITS.nearby)):
        corner = np.maximum(end - radius, 0)
        window = tuple(map(slice, corner, end + radius + 1))
        _continue_end(joined[window], probabilities[window], tuple(end - corner), limits)
    return joined


def _free_ends(mask: np.ndarray, step: int) -> np.ndarray:
    """(ends, 2): rows and columns, found on every `step`th pixel."""
    line = np.pad(skeletonize(mask[::step, ::step]), 1)
    rows, columns = np.nonzero(line)
    around = sum(line[rows + down, columns + right] for down, right in product((-1, 0, 1), repeat=2))
    return (np.stack([rows, columns], 1)[around == 2] - 1) * step


def _continue_end(mask: np.ndarray, probabilities: np.ndarray, end: tuple[int, ...], limits: Limits) -> None:
    """Draws into this window of the mask."""
    probable, _ = ndimage.label(mask | (probabilities >= limits.least_probability), _EIGHT_NEIGHBOURS)
    pieces, _ = ndimage.label(mask, _EIGHT_NEIGHBOURS)
    own = pieces == pieces[end]
    others = mask & ~own & (probable == probable[end])
    if not others.any():
        return
    # The bridge starts at the end itself: from the vessel's side, it would be a rung to its neighbour.
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    distance = np.hypot(rows - end[0], columns - end[1])
    tip = own & (distance <= distance[~own].min() + _TIP_LENGTH * limits.nearby)
    bridges = _find_bridges(tip + 2 * others, probabilities * (tip | ~own), (0, 0), max(mask.shape), limits)
    if len(bridges.cost):
        bridges.draw(0, mask)


def _find_bridges(
    fragments: np.ndarray, probabilities: np.ndarray, corner: tuple[int, ...], side: int, limits: Limits
) -> _Bridges:
    tile = tuple(slice(start, start + side) for start in corner)
    mask, probabilities = fragments[tile] > 0, probabilities[tile]
    rim = mask & ~ndimage.binary_erosion(mask, _EIGHT_NEIGHBOURS)
    passable = rim | (~mask & (probabilities >= limits.least_probability))
    if not rim.any():
        return _Bridges(*[np.empty(0)] * len(_Bridges._fields))
    first, second, length = _neighbour_pairs(passable)
    doubt = -np.log(np.clip(probabilities[passable], limits.least_probability, 0.5))
    node_cost = np.where(rim[passable], _COST_ON_A_VESSEL, doubt)
    cost = length * (node_cost[first] + node_cost[second]) / 2

    # All fragments grow at once. Where two of their territories touch lies the cheapest way between them.
    graph = coo_array((cost, (first, second)), shape=(len(node_cost),) * 2).tocsr()
    distance, previous, origin = dijkstra(
        graph, directed=False, indices=np.flatnonzero(rim[passable]), min_only=True,
        return_predecessors=True, limit=limits.bridge_cost,
    )  # fmt: skip
    owner = fragments[tile][passable][origin.clip(0)]
    total = distance[first] + cost + distance[second]
    crossings = np.flatnonzero((total <= limits.bridge_cost) & (owner[first] != owner[second]))
    crossings = crossings[np.argsort(total[crossings], kind="stable")]
    middle = np.stack([first[crossings], second[crossings]], 1)
    pairs, cheapest = np.unique(np.sort(owner[middle], 1), axis=0, return_index=True)
    pixels = (np.argwhere(passable) + corner).astype(np.int32)
    return _Bridges(total[crossings[cheapest]], pairs, middle[cheapest], previous, pixels)


def _neighbour_pairs(passable: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each pair of touching pixels once, as indices into the passable ones, and their distance."""
    index = np.full((passable.shape[0] + 1, passable.shape[1] + 2), -1, np.int32)
    rows, columns = np.nonzero(passable)
    index[rows, columns + 1] = np.arange(len(rows))
    pairs = []
    for down, right in ((0, 1), (1, -1), (1, 0), (1, 1)):
        neighbour = index[rows + down, columns + 1 + right]
        first = np.flatnonzero(neighbour >= 0).astype(np.int32)
        pairs.append((first, neighbour[first], np.full(len(first), np.hypot(down, right), np.float32)))
    return tuple(map(np.concatenate, zip(*pairs, strict=True)))
