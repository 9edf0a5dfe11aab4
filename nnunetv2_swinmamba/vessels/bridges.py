"""The cheapest paths between a mask's fragments, where a pixel costs -log(probability)."""

import heapq
from typing import NamedTuple

import numpy as np

from nnunetv2_swinmamba.vessels.kernels import compiled


class Bridges(NamedTuple):
    """The cheapest bridge between each two neighbouring fragments, the cheapest first."""

    fragments: np.ndarray  # (bridges, 2)
    # Pixels are flat indices into the mask with a border around it.
    middles: np.ndarray  # (bridges, 2): the two pixels where its halves meet
    previous: np.ndarray  # for each pixel, the next towards the nearest fragment; negative on one

    def draw(self, bridge: int, mask: np.ndarray) -> None:
        for pixel in self.middles[bridge]:
            while pixel >= 0:
                row, column = divmod(pixel, mask.shape[1] + 2)
                mask[row - 1, column - 1] = True
                pixel = self.previous[pixel]


def find_bridges(
    fragments: np.ndarray, probabilities: np.ndarray, least_probability: float, most_cost: float
) -> Bridges:
    """`fragments` numbers them from 1. No bridge crosses a pixel below `least_probability`."""
    owners = np.pad(fragments.astype(np.int32, copy=False), 1).ravel()
    is_passable = (probabilities >= least_probability) & (fragments == 0)
    passable = np.flatnonzero(np.pad(is_passable, 1))
    costs = np.zeros(owners.size, np.float32)
    costs[passable] = -np.log(probabilities[is_passable].clip(max=0.5))
    previous, crossings = _grow(owners, costs, passable, fragments.shape[1] + 2, float(most_cost))
    middles = crossings[np.argsort(crossings[:, 0], kind="stable"), 1:].astype(int)
    pairs = np.sort(owners[middles], 1).astype(np.int64)
    cheapest = np.sort(np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_index=True)[1])
    return Bridges(pairs[cheapest], middles[cheapest], previous)


@compiled
def _grow(
    owners: np.ndarray, costs: np.ndarray, passable: np.ndarray, width: int, most_cost: float
) -> tuple[np.ndarray, np.ndarray]:
    """Dijkstra's search from all fragments at once, which fills `owners` in as it goes.

    Where two territories touch lies a way between their fragments. Returns each pixel's previous one, and
    a row for each such way: its cost, and the two pixels that touch.
    """
    previous = np.full(len(owners), -1, np.int32)
    distances = np.zeros(len(owners), np.float32)
    distances[passable] = np.inf
    steps = np.array([-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1])
    half_lengths = np.sqrt(np.array([2, 1, 2, 1, 1, 2, 1, 2])) / 2
    for pixel in passable:
        for step, half_length in zip(steps, half_lengths):  # noqa: B905 - Numba has no `strict`
            if owners[pixel + step] and half_length * costs[pixel] < distances[pixel]:
                distances[pixel] = half_length * costs[pixel]
                previous[pixel] = pixel + step
    queue = [(distances[pixel], pixel) for pixel in passable if previous[pixel] >= 0]
    heapq.heapify(queue)
    crossings = [(np.inf, 0.0, 0.0)]  # Numba makes no array of an empty list
    while queue:
        distance, pixel = heapq.heappop(queue)
        if owners[pixel]:
            continue
        owners[pixel] = owners[previous[pixel]]
        for step, half_length in zip(steps, half_lengths):  # noqa: B905
            other = pixel + step
            farther = distance + half_length * (costs[pixel] + costs[other])
            if owners[other]:
                if owners[other] != owners[pixel] and farther + distances[other] <= most_cost:
                    crossings.append((farther + distances[other], float(pixel), float(other)))
            elif costs[other] and farther < min(distances[other], most_cost):
                distances[other] = farther
                previous[other] = pixel
                heapq.heappush(queue, (distances[other], other))
    return previous, np.array(crossings)[1:]
