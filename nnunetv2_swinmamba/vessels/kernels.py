"""The loops over pixels and points, compiled. They leave Python's interpreter lock to other images.

tests/vessels/test_kernels.py has the plain version of each. They share one file, since Numba's cache would
miss an edit to another.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

RAY_STEP = 0.5  # pixels


def compiled(function: Callable[..., Any]) -> Any:
    try:
        return njit(cache=True, nogil=True)(function)
    except RuntimeError:  # no folder is writable, as in a read-only container
        return njit(nogil=True)(function)


@compiled
def peel(pixels: np.ndarray, width: int, remaining: np.ndarray, pieces_around: np.ndarray) -> int:
    """Lee's thinning of a flattened mask with an empty border.

    `remaining` lists its pixels in order. The skeleton's move to the front, and their number is returned.
    `pieces_around` has the number of pieces for each set of neighbours, whose bits go round clockwise.
    """
    around = (-width - 1, -width, -width + 1, 1, width + 1, width, width - 1, -1)
    candidates = np.empty_like(remaining)
    count = len(remaining)
    has_changed = True
    while has_changed:
        has_changed = False
        for side in (-width, width, 1, -1):
            kept = found = 0
            for pixel in remaining[:count]:
                if pixels[pixel]:
                    remaining[kept] = pixel
                    kept += 1
                    if not pixels[pixel + side]:
                        neighbours = _neighbours(pixels, pixel, around)
                        is_tip = neighbours & (neighbours - 1) == 0
                        if pieces_around[neighbours] == 1 and not is_tip:
                            candidates[found] = pixel
                            found += 1
            count = kept
            for pixel in candidates[:found]:
                if pieces_around[_neighbours(pixels, pixel, around)] <= 1:
                    pixels[pixel] = 0
                    has_changed = True
    return count


@compiled
def _neighbours(pixels: np.ndarray, pixel: int, around: tuple[int, ...]) -> int:
    bits = 0
    for bit in range(8):
        bits |= np.int64(pixels[pixel + around[bit]]) << bit  # type: ignore[assignment]
    return bits


@compiled
def distances_to_ground(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """From each pixel to the nearest one that is not vessel, or beyond the border."""
    height, width = mask.shape
    distances = np.empty(len(points))
    for number in range(len(points)):
        row, column = points[number, 0], points[number, 1]
        squared = min(row + 1, column + 1, height - row, width - column) ** 2
        ring = 1
        while ring**2 < squared:
            for along in range(-ring, ring + 1):
                if not (
                    mask[row - ring, column + along]
                    and mask[row + ring, column + along]
                    and mask[row + along, column - ring]
                    and mask[row + along, column + ring]
                ):
                    squared = min(squared, ring**2 + along**2)
            ring += 1
        distances[number] = math.sqrt(squared)
    return distances


@compiled
def walk(starts: np.ndarray, neighbours: np.ndarray, is_node: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each path from a node to the next in a sparse matrix of links: all their pixels, and where each ends.

    A pixel that is no node has exactly two neighbours.
    """
    pixels, ends = np.empty(len(neighbours), np.int64), np.empty(len(neighbours), np.int64)
    is_walked = np.zeros(len(neighbours), np.bool_)
    length = paths = 0
    for node in range(len(is_node)):
        for link in range(starts[node], starts[node + 1]):
            if not is_node[node] or is_walked[link]:
                continue
            pixels[length], pixels[length + 1] = node, neighbours[link]
            length += 2
            while not is_node[pixels[length - 1]]:
                first = starts[pixels[length - 1]]
                pixels[length] = neighbours[first + (neighbours[first] == pixels[length - 2])]
                length += 1
            for back in range(starts[pixels[length - 1]], starts[pixels[length - 1] + 1]):
                is_walked[back] |= neighbours[back] == pixels[length - 2]
            ends[paths] = length
            paths += 1
    return pixels[:length], ends[:paths]


@compiled
def distances_along(points: np.ndarray) -> np.ndarray:
    along = np.zeros(len(points))
    for at in range(1, len(points)):
        down, right = points[at, 0] - points[at - 1, 0], points[at, 1] - points[at - 1, 1]
        along[at] = along[at - 1] + math.sqrt(down**2 + right**2)
    return along


@compiled
def evenly_spaced(points: np.ndarray) -> np.ndarray:
    """The same line, with points about a pixel apart."""
    along = distances_along(points)
    result = np.empty((max(2, round(along[-1]) + 1), 2))
    at = 1
    for number in range(len(result)):
        place = along[-1] * number / (len(result) - 1)
        while at < len(points) - 1 and along[at] < place:
            at += 1
        share = (place - along[at - 1]) / max(along[at] - along[at - 1], 1e-12)
        for axis in range(2):
            result[number, axis] = points[at - 1, axis] + share * (points[at, axis] - points[at - 1, axis])
    return result


@compiled
def blurred(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mirrored through each end, a straight line goes on straight. The weights reach no farther than that."""
    result = np.zeros((len(points), 2))
    last = len(points) - 1
    for at in range(len(points)):
        for axis in range(2):
            total = 0.0
            for tap in range(len(weights)):
                other = at + tap - len(weights) // 2
                if 0 <= other <= last:
                    total += weights[tap] * points[other, axis]
                else:
                    end = 0 if other < 0 else last
                    total += weights[tap] * (2 * points[end, axis] - points[2 * end - other, axis])
            result[at, axis] = total
    return result


@compiled
def distance_to_edge(
    mask: np.ndarray, row: float, column: float, down: float, right: float, reach: float
) -> float:
    """How much vessel a ray passes before it leaves it. NaN if it is still inside after `reach`.

    The interpolated mask is summed along the ray, which is right on average in every direction.
    """
    last_row, last_column = mask.shape[0] - 1, mask.shape[1] - 1
    passed, lowest = 0.0, 1.0
    step = RAY_STEP / 2
    while step < reach + 1 and lowest > 0:
        y, x = min(max(row + down * step, 0), last_row), min(max(column + right * step, 0), last_column)
        top, left = int(y), int(x)
        bottom, beside = min(top + 1, last_row), min(left + 1, last_column)
        upper = mask[top, left] * (left + 1 - x) + mask[top, beside] * (x - left)
        lower = mask[bottom, left] * (left + 1 - x) + mask[bottom, beside] * (x - left)
        value = float(np.float32(upper * (top + 1 - y) + lower * (y - top)))  # so that rounding is no rise
        if lowest < 0.5 and value > lowest:  # what lies behind the first dip below a half is a neighbour
            break
        passed += value
        lowest = min(lowest, value)
        step += RAY_STEP
    return RAY_STEP * passed if lowest < 0.5 else math.nan


@compiled
def centred(mask: np.ndarray, points: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point moved square to the line to midway between the edges, and the width there, or NaN."""
    moved, widths = points.copy(), np.empty(len(points))
    for at in range(len(points)):
        before, after = max(at - 1, 0), min(at + 1, len(points) - 1)
        down, right = points[after, 1] - points[before, 1], points[before, 0] - points[after, 0]
        length = max(math.sqrt(down**2 + right**2), 1e-9)
        down, right = down / length, right / length
        one = distance_to_edge(mask, points[at, 0], points[at, 1], down, right, reach)
        other = distance_to_edge(mask, points[at, 0], points[at, 1], -down, -right, reach)
        widths[at] = math.nan
        if one + other > 0:  # smoothing can take a sharp bend off its vessel
            widths[at] = one + other
            moved[at, 0] += down * (one - other) / 2
            moved[at, 1] += right * (one - other) / 2
    return moved, widths


@compiled
def bend_limits(headings: np.ndarray, least_turn: float) -> np.ndarray:
    """The first point, those where the heading turns back and then moves by `least_turn`, and the last.

    A straight stretch between two bends is shared, so the limit lies in its middle.
    """
    limits = np.zeros(len(headings) + 2, np.int64)
    count = 1
    lowest = highest = sign = 0
    for at in range(len(headings)):
        lowest = at if headings[at] < headings[lowest] else lowest
        highest = at if headings[at] > headings[highest] else highest
        if sign <= 0 and headings[at] - headings[lowest] > least_turn:
            limits[count] = lowest
            count += sign != 0
            sign, highest = 1, at
        elif sign >= 0 and headings[highest] - headings[at] > least_turn:
            limits[count] = highest
            count += sign != 0
            sign, lowest = -1, at
    limits[count] = len(headings)
    for number in range(1, count):
        first = last = limits[number]
        while first > 0 and abs(headings[first - 1] - headings[limits[number]]) < least_turn / 2:
            first -= 1
        while (
            last + 1 < len(headings) and abs(headings[last + 1] - headings[limits[number]]) < least_turn / 2
        ):
            last += 1
        limits[number] = (first + last + 1) // 2
    return limits[: count + 1]
