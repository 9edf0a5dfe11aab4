"""Giving each vessel one class, artery or vein, from a network's opinion of each pixel."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from nnunetv2_swinmamba.vessels.anatomy import ARTERY, UNSURE, VEIN
from nnunetv2_swinmamba.vessels.graph import Junction, VesselGraph

# Two segments of one vessel pull at each other like this many points of centre line.
_PULL = 120.0
_PUSH = 50.0  # and two that cross push like this many
_STRAIGHT_ON = 0.93  # a turn of under 30°
_MOST_FAVOUR = 1.0  # in log-odds; a crop may really show one class alone
_TINY = 1e-9
_LEAST_LEAD = 0.02  # of one class over the other, from 0 to 1; below it, a segment is unsure


def paint(graph: VesselGraph, zoom: np.ndarray, artery: np.ndarray, vein: np.ndarray) -> np.ndarray:
    """For every pixel, the class of the nearest centre line.

    Args:
        graph: The vessels.
        zoom: The probabilities' rows and columns for one of the graph's.
        artery: A network's probabilities, (h, w).
        vein: Likewise.
    """
    if not graph.segments:
        return np.full(artery.shape, UNSURE, np.uint8)
    counts = np.array([len(segment.points) for segment in graph.segments])
    owners = np.repeat(np.arange(len(counts)), counts)
    points = (np.concatenate([segment.points for segment in graph.segments]) + 0.5) * zoom
    pixels = tuple(points.astype(int).clip(0, np.subtract(artery.shape, 1)).T)
    log_odds = np.log((artery[pixels] + _TINY) / (vein[pixels] + _TINY))
    # An eye has about as much artery as vein, whereas an unknown camera makes the network favour one.
    log_odds -= np.clip(np.median(log_odds), -_MOST_FAVOUR, _MOST_FAVOUR)
    votes = np.bincount(owners, np.tanh(log_odds / 2))
    leads = _agreed(graph, votes, counts)
    classes = np.select([leads > _LEAST_LEAD, leads < -_LEAST_LEAD], [ARTERY, VEIN], UNSURE)

    lines = np.zeros(artery.shape, np.uint8)
    lines[pixels] = classes[owners]
    nearest = ndimage.distance_transform_edt(lines == 0, return_distances=False, return_indices=True)
    return lines[tuple(nearest)]


def _agreed(graph: VesselGraph, votes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The leads that are nearest, by least squares, to each segment's own votes and to its neighbours'."""
    pulls = np.array([pull for junction in graph.junctions for pull in _pulls(junction)]).reshape(-1, 3)
    ends = tuple(pulls[:, :2].T.astype(int))
    links = sparse.coo_array((pulls[:, 2], ends), shape=(len(votes), len(votes)))
    links = links + links.T
    return spsolve((sparse.diags_array(counts + abs(links).sum(0)) - links).tocsc(), votes)


def _pulls(junction: Junction) -> Iterator[tuple[int, int, float]]:
    """Pairs of segments, and how surely they are of one class. It is negative for opposite classes."""
    for one, other in combinations(junction.arms, 2):
        straightness = (1 - one.direction @ other.direction) / 2
        if junction.kind == "bifurcation":
            pull = _PULL * straightness**2
        elif straightness > _STRAIGHT_ON:
            pull = _PULL
        else:  # an artery crosses only veins
            pull = -_PUSH if junction.kind == "crossing" else 0
        yield one.segment, other.segment, pull
