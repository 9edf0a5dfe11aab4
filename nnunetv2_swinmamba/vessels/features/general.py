"""The numbers that any vessels have."""

import math
from collections.abc import Iterable
from itertools import combinations

import numpy as np

from nnunetv2_swinmamba.vessels import shape
from nnunetv2_swinmamba.vessels.features.feature import Row, Subject, feature, once
from nnunetv2_swinmamba.vessels.kernels import distances_along

_SHORTEST_FOR_SHAPE = 3  # calibres
_ABOUT_AS_WIDE = 0.85


@feature("segments", "segment", "unit", "length", "calibre")
def segment_size(subject: Subject, index: int) -> Row:
    segment = subject.graph.segments[index]
    return {
        "segment": index + 1,
        "unit": subject.unit,
        "length": distances_along(segment.points)[-1] * subject.pixel_side,
        "calibre": segment.calibre and segment.calibre * subject.pixel_side,
    }


@once
def _bends(subject: Subject) -> dict[int, np.ndarray]:
    """Of the segments that are long enough to have a shape."""
    return {
        index: shape.bends_of(segment.clear.points)
        for index, segment in enumerate(subject.graph.segments)
        if segment.calibre
        and distances_along(segment.points)[-1] >= _SHORTEST_FOR_SHAPE * segment.calibre
        and len(segment.clear.points) > 2
    }


def _winding(subject: Subject, bends: np.ndarray) -> Row:
    curvature, tortuosity = shape.curvature_and_tortuosity(bends)
    return {"curvature": curvature / subject.pixel_side, "tortuosity": tortuosity / subject.pixel_side}


@feature("segments", "arc_chord", "curvature", "tortuosity")
def winding(subject: Subject, index: int) -> Row:
    if index not in _bends(subject):
        return {}
    segment = subject.graph.segments[index]
    chord = math.dist(segment.points[0], segment.points[-1])
    is_open = segment.calibre and chord > segment.calibre
    arc_chord = distances_along(segment.points)[-1] / chord if is_open else None
    return {"arc_chord": arc_chord} | _winding(subject, _bends(subject)[index])


@feature("segments", "from_junction", "to_junction")
def ends(subject: Subject, index: int) -> Row:
    first, last = (None if end is None else end + 1 for end in subject.graph.segments[index].junctions)
    return {"from_junction": first, "to_junction": last}


@feature("junctions", "junction", "unit", "row", "column", "kind")
def junction_place(subject: Subject, index: int) -> Row:
    junction = subject.graph.junctions[index]
    row, column = subject.in_picture(junction.place)
    return {"junction": index + 1, "unit": subject.unit, "row": row, "column": column, "kind": junction.kind}


@feature("junctions", "angle", "parent_calibre", "larger_calibre", "smaller_calibre")
def branching(subject: Subject, index: int) -> Row:
    """The parent is the widest vessel. Of several about as wide, it is the one that faces the other two."""
    junction = subject.graph.junctions[index]
    calibres = [subject.segments[arm.segment]["calibre"] for arm in junction.arms]
    if junction.kind != "bifurcation" or None in calibres:
        return {}
    cosines = {
        3 - one - other: junction.arms[one].direction @ junction.arms[other].direction
        for one, other in combinations(range(3), 2)
    }
    wide = [arm for arm in range(3) if calibres[arm] >= _ABOUT_AS_WIDE * max(calibres)]
    parent = max(wide, key=cosines.__getitem__)
    parent_calibre = calibres.pop(parent)
    return {
        "angle": math.degrees(math.acos(max(-1, min(cosines[parent], 1)))),
        "parent_calibre": parent_calibre,
        "larger_calibre": max(calibres),
        "smaller_calibre": min(calibres),
    }


@feature("images", "unit", "pixel_size", "pixel_size_from", role=None)
def units(subject: Subject) -> Row:
    spacing = subject.spacing
    return {
        "unit": subject.unit,
        "pixel_size": math.sqrt(spacing.rows * spacing.columns) if spacing and spacing.unit == "mm" else None,
        "pixel_size_from": spacing and spacing.origin,
    }


@feature("images", "field_area", "density", role=None)
def density(subject: Subject) -> Row:
    return {
        "field_area": subject.field_area,
        "density": subject.area / subject.seen_area if subject.seen_area else None,
    }


@feature("images", "length", "length_density")
def total_length(subject: Subject) -> Row:
    length = float(sum(row["length"] for row in subject.segments))
    return {"length": length, "length_density": length / subject.seen_area if subject.seen_area else None}


def mean_calibre(subject: Subject, segments: Iterable[int]) -> float | None:
    """Weighted by length."""
    known = [row for index in segments if (row := subject.segments[index])["calibre"] and row["length"]]
    lengths = [row["length"] for row in known]
    return np.average([row["calibre"] for row in known], weights=lengths) if known else None


def pooled_winding(subject: Subject, segments: Iterable[int]) -> Row:
    """Over all their bends at once, so that it matters little where a twig cuts a vessel in two."""
    bends = [_bends(subject)[index] for index in segments if index in _bends(subject)]
    return _winding(subject, shape.without_extremes(np.concatenate(bends))) if bends else {}


def box_dimension(subject: Subject, segments: Iterable[int]) -> float | None:
    lines = [subject.graph.segments[index].points for index in segments]
    return shape.fractal_dimension(lines, subject.field_width)


@feature("images", "calibre", "tortuosity", "curvature")
def means(subject: Subject) -> Row:
    every = range(len(subject.segments))
    return {"calibre": mean_calibre(subject, every)} | pooled_winding(subject, every)


@feature("images", "segments", "bifurcations")
def branches(subject: Subject) -> Row:
    kinds = [row["kind"] for row in subject.junctions]
    return {"segments": len(subject.segments), "bifurcations": kinds.count("bifurcation")}


@feature("images", "fractal_dimension")
def fractal_dimension(subject: Subject) -> Row:
    return {"fractal_dimension": box_dimension(subject, range(len(subject.segments)))}


@feature("images", "area", role=None)
def area(subject: Subject) -> Row:
    return {"area": subject.area}
