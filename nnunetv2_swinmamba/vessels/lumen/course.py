"""The way from one point of a mask to another, with the widths that the mask shows. Pixels are square."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.interpolate import CubicSpline
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.vessels.graph import vessel_graph
from nnunetv2_swinmamba.vessels.kernels import distance_to_edge, distances_along

_TOUCHING = 2  # pixels between the ends of segments that meet
_PULLED = 3  # points beside a junction, at which a branch still draws the line aside
_SUPPORT = 24  # points on either side of a junction that lead the line through it
_STRAIGHT_ON = np.cos(np.radians(15))
_UNEVEN = 1.5  # pixels by which one wall may be further off than the other, and still be the vessel's own


class Course(NamedTuple):
    points: np.ndarray  # (points, 2): row and column, about a pixel apart
    widths: np.ndarray  # NaN where the mask does not show them
    is_clear: np.ndarray  # of junctions and tips, so that both walls show
    junctions: np.ndarray  # indices into `points`


def normals_of(points: np.ndarray) -> np.ndarray:
    """Unit vectors square to the line."""
    tangents = np.gradient(points, axis=0)
    return tangents[:, ::-1] * [1, -1] / np.maximum(np.hypot(*tangents.T), 1e-9)[:, None]


def course_between(tree: np.ndarray, start: np.ndarray, end: np.ndarray) -> Course:
    """The shortest way along the centre lines of a mask that is all one piece."""
    segments = vessel_graph(tree).segments
    if not segments:
        raise InputError("The points lie on a speck, which has no centre line.")
    points = np.concatenate([segment.points for segment in segments])
    widths = np.concatenate([segment.widths for segment in segments])
    owners = np.repeat(np.arange(len(segments)), [len(segment.points) for segment in segments])
    route = _shortest_route(points, owners, start, end)
    is_junction = np.r_[False, np.diff(owners[route]) != 0]
    # Both segments end in the junction's own place.
    is_new = np.r_[np.diff(distances_along(points[route])) > 0, True]
    route = route[is_new]
    is_clear = ndimage.binary_erosion(np.isfinite(widths[route]), iterations=_PULLED, border_value=1)
    course = Course(points[route], widths[route], is_clear, is_junction[is_new].nonzero()[0])
    pixels = tree.astype(np.uint8)
    for (gap,) in ndimage.find_objects(ndimage.label(~course.is_clear)[0]):
        _lead_through(gap, course, pixels)
    return course


def _shortest_route(points: np.ndarray, owners: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    within = np.flatnonzero(np.diff(owners) == 0)
    ends = np.setxor1d(within, within + 1)
    meetings = ends[KDTree(points[ends]).query_pairs(_TOUCHING, output_type="ndarray")]
    links = np.vstack([np.stack([within, within + 1], 1), meetings])
    steps = sparse.csr_array((np.ones(len(links)), tuple(links.T)), shape=(len(points),) * 2)
    first, last = KDTree(points).query([start, end])[1]
    towards_last = csgraph.breadth_first_order(steps, last, directed=False)[1]
    route = [first]
    while towards_last[route[-1]] >= 0:
        route.append(towards_last[route[-1]])
    return np.array(route)


def _lead_through(gap: slice, course: Course, pixels: np.ndarray) -> None:
    """Leads the line smoothly through a junction, in place of the detour to where all its vessels meet.

    A branch hides one wall. If the vessel goes straight on, the other still shows how narrow it is.
    """
    (clear,) = course.is_clear.nonzero()
    before = clear[clear < gap.start][-_SUPPORT:]
    after = clear[clear >= gap.stop][:_SUPPORT]
    if min(len(before), len(after)) < _SUPPORT:
        return
    support = np.r_[before, after]
    knots = course.points[support].reshape(4, -1, 2).mean(1)  # single points would pass their errors on
    along = distances_along(knots)
    first = along[1] + math.dist(knots[1], course.points[before[-1]])
    last = along[2] - math.dist(knots[2], course.points[after[0]])
    line = CubicSpline(along, knots)(np.linspace(first, last, gap.stop - gap.start + 2))
    if not ndimage.map_coordinates(pixels, line.T, order=0).all():
        return
    course.points[gap] = line[1:-1]
    headings = np.diff(knots, axis=0) / np.diff(along)[:, None]
    if (headings @ headings.T).min() < _STRAIGHT_ON:
        return
    reach = course.widths[support].max()
    for index, point, normal in zip(range(gap.start, gap.stop), line[1:], normals_of(line)[1:], strict=False):
        walls = [distance_to_edge(pixels, *point, *(side * normal), reach) for side in (1, -1)]
        course.widths[index] = sum(walls) if np.ptp(walls) < _UNEVEN else 2 * np.fmin(*walls)
