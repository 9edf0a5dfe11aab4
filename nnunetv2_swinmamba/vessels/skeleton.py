"""A mask's skeleton as chains of pixels between nodes, without spurs.

skan does the first half, but takes several times longer to import than a retina takes to measure.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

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
        self.length = float(np.hypot(*(self.points[1:] - self.points[:-1]).T).sum())

    def leaving(self, node: int) -> "Chain":
        """The same, turned round if need be, so that it starts at that node."""
        return (
            self if node == self.start else Chain(self.end, self.start, self.points[::-1], self.radii[::-1])
        )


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


def _trace(mask: np.ndarray) -> list[Chain]:
    points = np.argwhere(skeletonize(mask, method="lee"))  # Zhang's method can eat up a diagonal vessel
    links = _links(points, mask.shape[1])
    if not links.nnz:
        return []
    radii = _radii(mask, points)
    is_node = np.diff(links.indptr) != 2
    _, piece = csgraph.connected_components(links, directed=False)
    first_of_piece = np.unique(piece, return_index=True)[1]
    is_node[first_of_piece[np.bincount(piece, is_node) == 0]] = True  # a ring needs a node to start from

    # Only pixels between nodes are walked, and each has exactly two neighbours.
    neighbours, starts, stops = links.indices.tolist(), links.indptr.tolist(), is_node.tolist()
    chains, arrived = [], set()
    for node in np.flatnonzero(is_node).tolist():
        for step in neighbours[starts[node] : starts[node + 1]]:
            if (node, step) not in arrived:
                path = [node, step]
                while not stops[path[-1]]:
                    one, other = neighbours[starts[path[-1]] : starts[path[-1]] + 2]
                    path.append(other if one == path[-2] else one)
                arrived.add((path[-1], path[-2]))
                chains.append(Chain(node, path[-1], points[path].astype(float), radii[path]))
    return chains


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


def _radii(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    padded = np.pad(mask, 1)
    shore = np.argwhere(ndimage.binary_dilation(padded) & ~padded) - 1
    return KDTree(shore, balanced_tree=False).query(points)[0] - 0.5
