"""A mask's skeleton as chains of pixels between nodes, without spurs.

skan does the first half, but takes several times longer to import than a retina takes to measure.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from nnunetv2_swinmamba.vessels import kernels

_LEAST_PROTRUSION = 2  # pixels: a branch that sticks out less, or less than its trunk's radius, is a spur


@dataclass(eq=False)
class Chain:
    """Skeleton pixels in order, from the node `start` to the node `end`."""

    start: int
    end: int
    points: np.ndarray  # (pixels, 2): row and column
    radii: np.ndarray  # (pixels,): the distance to the vessel's edge
    length: float = field(init=False)

    def __post_init__(self) -> None:
        self.length = float(kernels.distances_along(self.points)[-1])

    def leaving(self, node: int) -> "Chain":
        """The same, turned round if need be, so that it starts at that node."""
        if node == self.start:
            return self
        return Chain(self.end, self.start, self.points[::-1].copy(), self.radii[::-1])


class Skeleton:
    """The chains that meet at each node. A loop stands twice in its node's list."""

    def __init__(self, mask: np.ndarray) -> None:
        self.at: dict[int, list[Chain]] = defaultdict(list)
        for chain in _trace(mask):
            self._add(chain)
        self._join_passing_chains()
        while spurs := [chain for chain in self.chains() if self._is_spur(chain)]:
            for spur in spurs:
                self._remove(spur)
            self._join_passing_chains()
        for chain in sorted(self.chains(), key=lambda each: each.length):
            if self.links_junctions(chain) and chain.length < chain.radii[0] + chain.radii[-1]:
                self.contract(chain)
        self._join_passing_chains()

    def chains(self) -> list[Chain]:
        return list(dict.fromkeys(chain for chains in self.at.values() for chain in chains))

    def is_junction(self, node: int) -> bool:
        return len(self.at[node]) > 2

    def links_junctions(self, chain: Chain) -> bool:
        return self.is_junction(chain.start) and self.is_junction(chain.end)

    def contract(self, link: Chain) -> None:
        """Makes one junction of the two that it links."""
        kept, gone = link.start, link.end
        self._remove(link)
        if kept != gone:
            for chain in self.at[gone]:
                chain.start, chain.end = (kept if node == gone else node for node in (chain.start, chain.end))
            self.at[kept] += self.at.pop(gone)

    def _add(self, chain: Chain) -> None:
        self.at[chain.start].append(chain)
        self.at[chain.end].append(chain)

    def _remove(self, chain: Chain) -> None:
        self.at[chain.start].remove(chain)
        self.at[chain.end].remove(chain)

    def _is_spur(self, chain: Chain) -> bool:
        if len(self.at[chain.start]) == 1 and self.is_junction(chain.end):
            tip, trunk = chain.radii[0], chain.radii[-1]
        elif len(self.at[chain.end]) == 1 and self.is_junction(chain.start):
            tip, trunk = chain.radii[-1], chain.radii[0]
        else:
            return False
        return bool(chain.length + tip - trunk < max(trunk, _LEAST_PROTRUSION))

    def _join_passing_chains(self) -> None:
        """Where only two chains meet, they are one."""
        for node in [node for node, chains in self.at.items() if len(chains) == 2]:
            first, second = self.at[node]
            if first is not second:
                self._remove(first)
                self._remove(second)
                first, second = first.leaving(node), second.leaving(node)
                points = np.concatenate([first.points[:0:-1], second.points])
                self._add(Chain(first.end, second.end, points, np.r_[first.radii[:0:-1], second.radii]))


def thinned(mask: np.ndarray) -> np.ndarray:
    """The rows and columns of the skeleton by Lee's method. Zhang's can eat up a diagonal vessel."""
    padded = np.pad(mask, 1).astype(np.uint8, order="C")
    remaining = np.flatnonzero(padded.view(bool))
    count = kernels.peel(padded.ravel(), padded.shape[1], remaining, _pieces_around())
    return np.stack(np.divmod(remaining[:count], padded.shape[1]), 1) - 1


@cache
def _pieces_around() -> np.ndarray:
    squares = np.zeros((256, 9), bool)
    squares[:, [0, 1, 2, 5, 8, 7, 6, 3]] = np.arange(256)[:, None] >> np.arange(8) & 1
    return np.array([ndimage.label(square.reshape(3, 3), np.ones((3, 3)))[1] for square in squares])


def _trace(mask: np.ndarray) -> list[Chain]:
    points = thinned(mask)
    links = _links(points, mask.shape[1])
    if not links.nnz:
        return []
    is_node = np.diff(links.indptr) != 2
    _, piece = csgraph.connected_components(links, directed=False)
    first_of_piece = np.unique(piece, return_index=True)[1]
    is_node[first_of_piece[np.bincount(piece, is_node) == 0]] = True  # a ring needs a node to start from
    path, ends = kernels.walk(links.indptr, links.indices, is_node)
    radii = kernels.distances_to_ground(mask, points)[path] - 0.5
    places = points[path].astype(float)
    return [
        Chain(int(path[start]), int(path[stop - 1]), places[start:stop], radii[start:stop])
        for start, stop in pairwise([0, *ends.tolist()])
    ]


def _links(points: np.ndarray, width: int) -> sparse.csr_array:
    """Which pixels touch. A diagonal counts only where no two straight steps make the same link."""
    stride = width + 2
    keys = points[:, 0] * stride + points[:, 1]

    def neighbour(down: int, right: int) -> np.ndarray:
        wanted = keys + down * stride + right
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[found] == wanted, found, -1)

    below, right, left = neighbour(1, 0), neighbour(0, 1), neighbour(0, -1)
    below_right = np.where((below < 0) & (right < 0), neighbour(1, 1), -1)
    below_left = np.where((below < 0) & (left < 0), neighbour(1, -1), -1)
    others = np.stack([below, right, below_right, below_left], 1)
    own = np.nonzero(others >= 0)[0]
    one_way = sparse.csr_array((np.ones(len(own)), (own, others[others >= 0])), shape=(len(points),) * 2)
    return (one_way + one_way.T).tocsr()
