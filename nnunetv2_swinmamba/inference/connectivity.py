"""Joining a mask's fragments along paths that the network finds probable, and dropping stray islands."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


class Limits(NamedTuple):
    least_probability: float = 0.01  # no bridge crosses a pixel below this
    bridge_cost: float = 60.0  # the most that a bridge's sum of -log(probability) may be
    # An island is dropped only if it is small both in itself and beside the largest tree.
    island_pixels: int = 200
    island_share: float = 0.1


_DEFAULT_LIMITS = Limits()


def connect_vessels(
    mask: np.ndarray, probabilities: np.ndarray, limits: Limits = _DEFAULT_LIMITS
) -> np.ndarray:
    return drop_islands(join_fragments(mask, probabilities, limits), limits)


def drop_islands(mask: np.ndarray, limits: Limits) -> np.ndarray:
    fragments, _ = ndimage.label(mask, _EIGHT_NEIGHBOURS)
    sizes = np.bincount(fragments[mask], minlength=1)
    return mask & (sizes >= min(limits.island_pixels, limits.island_share * sizes.max()))[fragments]


def join_fragments(mask: np.ndarray, probabilities: np.ndarray, limits: Limits) -> np.ndarray:
    """Adds a minimum spanning forest of bridges, each one pixel wide: it closes no loop between fragments."""
    fragments, count = ndimage.label(mask, _EIGHT_NEIGHBOURS)
    if count < 2:
        return mask
    rim = mask & ~ndimage.binary_erosion(mask, _EIGHT_NEIGHBOURS)
    # Each pixel costs at least log 2, which bounds how far from a fragment the search can get.
    reach = int(limits.bridge_cost / np.log(2) / 2) + 1
    open_ground = (
        ~mask & (probabilities >= limits.least_probability) & ndimage.maximum_filter(mask, 2 * reach + 1)
    )
    passable = rim | open_ground
    first, second, length = _neighbour_pairs(passable)
    pixel_cost = np.where(
        mask[passable], 1e-3, -np.log(np.clip(probabilities[passable], limits.least_probability, 0.5))
    )
    cost = length * (pixel_cost[first] + pixel_cost[second]) / 2

    # All fragments grow at once. Where two of their territories touch lies the cheapest way between them.
    graph = coo_array((cost, (first, second)), shape=(len(pixel_cost),) * 2).tocsr()
    distance, previous, origin = dijkstra(
        graph, directed=False, indices=np.flatnonzero(mask[passable]), min_only=True,
        return_predecessors=True, limit=limits.bridge_cost,
    )  # fmt: skip
    owner = fragments[passable][origin.clip(0)]
    total = distance[first] + cost + distance[second]
    crossings = np.flatnonzero((total <= limits.bridge_cost) & (owner[first] != owner[second]))

    trees, on_bridge = DisjointSet(range(1, count + 1)), mask[passable]
    for crossing in crossings[np.argsort(total[crossings], kind="stable")]:
        if trees.merge(owner[first[crossing]], owner[second[crossing]]):
            for pixel in (first[crossing], second[crossing]):
                while not on_bridge[pixel]:
                    on_bridge[pixel] = True
                    pixel = previous[pixel]
    joined = mask.copy()
    joined[passable] = on_bridge
    return joined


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
