"""The numbers of a fundus photograph: its disc and fovea, and its arteries and veins apart."""

import math
from typing import NamedTuple

import numpy as np

from nnunetv2_swinmamba.vessels import equivalents
from nnunetv2_swinmamba.vessels.anatomy import ARTERY, VEIN
from nnunetv2_swinmamba.vessels.features import general
from nnunetv2_swinmamba.vessels.features.feature import Row, Subject, feature, once
from nnunetv2_swinmamba.vessels.regions import Disc, disc_of


class _Vessel(NamedTuple):
    number: int  # in the mask of classes
    plural: str
    equivalent: str
    branching: float  # Knudtson's coefficient


_VESSELS = {"artery": _Vessel(ARTERY, "arteries", "crae", 0.88), "vein": _Vessel(VEIN, "veins", "crve", 0.95)}
_OF_EACH = ("calibre", "tortuosity", "density", "fractal_dimension")
_LEAST_SEEN = 0.9  # of the zone
_MOST_UNSURE = 0.25  # of the area of the zone's vessels


@once
def _disc(subject: Subject) -> Disc | None:
    assert subject.anatomy.disc is not None
    return disc_of(subject.anatomy.disc, subject.field)


@once
def _vessels(subject: Subject) -> list[str | None]:
    """Each segment's class is the one that most of its centre line has."""
    assert subject.anatomy.artery_vein is not None
    vessels = []
    for segment in subject.graph.segments:
        classes = _values_at(subject.anatomy.artery_vein, subject.in_picture(segment.clear.points))
        half = np.count_nonzero(classes) / 2
        likely = (name for name, each in _VESSELS.items() if np.count_nonzero(classes == each.number) > half)
        vessels.append(next(likely, None))
    return vessels


def _values_at(picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    """0 beyond its edge."""
    rows, columns = np.rint(points).astype(int).T
    is_inside = (rows >= 0) & (rows < picture.shape[0]) & (columns >= 0) & (columns < picture.shape[1])
    return picture[rows * is_inside, columns * is_inside] * is_inside


@once
def _equivalents(subject: Subject) -> tuple[dict[str, equivalents.Equivalent], str | None]:
    """Those that can be given, by their columns, and why any cannot."""
    disc = _disc(subject)
    if disc is None:
        return {}, "no whole optic disc"
    centre = subject.in_graph(np.array([disc.row, disc.column]))
    diameter = disc.diameter * math.sqrt(subject.stretch.prod())
    rings = np.outer(equivalents.CIRCLES, np.exp(1j * np.radians(range(360)))).ravel()
    zone = centre + diameter * np.stack([rings.real, rings.imag], 1)
    if _values_at(subject.seen, subject.in_picture(zone)).mean() < _LEAST_SEEN:
        return {}, "the zone round the disc is cut off"
    vessels = _vessels(subject)
    stretches = equivalents.stretches_in_zone(subject.graph.segments, centre, diameter)
    areas = np.array([each.width * each.crosses.sum() for each in stretches])
    if areas @ [vessels[each.segment] is None for each in stretches] > _MOST_UNSURE * areas.sum():
        return {}, "unsure which vessels round the disc are arteries"
    found = {}
    too_few = []
    for name, vessel in _VESSELS.items():
        own = [each for each in stretches if vessels[each.segment] == name]
        if equivalent := equivalents.equivalent(own, vessel.branching):
            found[vessel.equivalent] = equivalent
        else:
            too_few.append(vessel.plural)
    return found, f"too few {' and '.join(too_few)} round the disc" if too_few else None


@feature("segments", "vessel", needs=["artery_vein"])
def vessel_class(subject: Subject, index: int) -> Row:
    return {"vessel": _vessels(subject)[index]}


@feature("segments", "in_equivalent", needs=["artery_vein", "disc"])
def in_equivalent(subject: Subject, index: int) -> Row:
    found, _ = _equivalents(subject)
    return {"in_equivalent": any(index in each.segments for each in found.values())}


@feature("images", "eye", needs=["disc"])
def eye(subject: Subject) -> Row:
    """The disc lies on the nose's side of the fovea, which is to the right in a right eye's photograph."""
    disc = _disc(subject)
    fovea = subject.anatomy.fovea
    return {"eye": disc and fovea and ("right" if disc.column > fovea[1] else "left")}


@feature("images", "gradable", needs=["gradable"])
def gradable(subject: Subject) -> Row:
    return {"gradable": subject.seen_area / subject.field_area}


@feature("images", "disc_row", "disc_column", "disc_diameter", "fovea_row", "fovea_column", needs=["disc"])
def landmarks(subject: Subject) -> Row:
    row: Row = {}
    if disc := _disc(subject):
        diameter = disc.diameter * math.sqrt(subject.sides.prod())
        row |= {"disc_row": disc.row, "disc_column": disc.column, "disc_diameter": diameter}
    if fovea := subject.anatomy.fovea:
        row |= {"fovea_row": fovea[0], "fovea_column": fovea[1]}
    return row


@feature("images", "crae", "crve", "avr", "cause", needs=["artery_vein", "disc"])
def central_equivalents(subject: Subject) -> Row:
    found, cause = _equivalents(subject)
    row: Row = {column: each.width * subject.pixel_side for column, each in found.items()}
    return row | {"avr": None if cause else row["crae"] / row["crve"], "cause": cause}


@feature("images", *(f"{vessel}_{each}" for vessel in _VESSELS for each in _OF_EACH), needs=["artery_vein"])
def arteries_and_veins(subject: Subject) -> Row:
    assert subject.anatomy.artery_vein is not None
    classes = subject.anatomy.artery_vein[subject.mask]
    row = {}
    for name, vessel in _VESSELS.items():
        if own := [index for index, each in enumerate(_vessels(subject)) if each == name]:
            area = np.count_nonzero(classes == vessel.number) * subject.sides.prod()
            row[f"{name}_density"] = area / subject.seen_area
            row[f"{name}_calibre"] = general.mean_calibre(subject, own)
            row[f"{name}_tortuosity"] = general.pooled_winding(subject, own).get("tortuosity")
            row[f"{name}_fractal_dimension"] = general.box_dimension(subject, own)
    return row
