"""The numbers of an OCT angiogram: its foveal avascular zone, and the ETDRS grid centred on it."""

import math

import numpy as np

from nnunetv2_swinmamba.vessels.features.feature import Row, Subject, feature, once
from nnunetv2_swinmamba.vessels.regions import Region, whole_region

_CENTRE_RADIUS = 0.5  # millimetres
_RINGS = {"inner": (_CENTRE_RADIUS, 1.5), "outer": (1.5, 3.0)}
_QUADRANTS = ("superior", "inferior", "left", "right")  # of the picture: nasal depends on the eye
_SECTORS = ("centre", *(f"{ring}_{quadrant}" for ring in _RINGS for quadrant in _QUADRANTS))
_LEAST_SEEN = 0.9  # of a sector. No scan of 3 mm is centred so well that it holds all of the inner ring.


@once
def _zone(subject: Subject) -> Region | None:
    assert subject.anatomy.avascular_zone is not None
    return whole_region(subject.anatomy.avascular_zone, subject.field)


@feature("images", "faz_area", "faz_perimeter", "faz_circularity", needs=["avascular_zone"])
def avascular_zone(subject: Subject) -> Row:
    zone = _zone(subject)
    if zone is None:
        return {}
    area = zone.pixels.sum() * subject.sides.prod()
    perimeter = max(zone.perimeter(subject.sides), 2 * math.sqrt(math.pi * area))  # a circle's is the least
    return {
        "faz_area": area,
        "faz_perimeter": perimeter,
        "faz_circularity": 4 * math.pi * area / perimeter**2,
    }


@feature("images", *(f"density_{sector}" for sector in _SECTORS), needs=["avascular_zone", "mm"])
def sector_densities(subject: Subject) -> Row:
    zone = _zone(subject)
    if zone is None:
        return {}
    rows, columns = np.ogrid[: subject.mask.shape[0], : subject.mask.shape[1]]
    down = (rows - zone.centre[0]) * subject.sides[0]
    right = (columns - zone.centre[1]) * subject.sides[1]
    distances = np.hypot(down, right)
    quadrants = (-down >= abs(right), down >= abs(right), -right > abs(down), right > abs(down))
    sectors = [(distances < _CENTRE_RADIUS, math.pi * _CENTRE_RADIUS**2)]
    for least, most in _RINGS.values():
        ring = (distances >= least) & (distances < most)
        sectors += [(ring & quadrant, math.pi * (most**2 - least**2) / 4) for quadrant in quadrants]
    row = {}
    for name, (sector, area) in zip(_SECTORS, sectors, strict=True):
        vessels = subject.mask[sector & subject.seen]
        if len(vessels) * subject.sides.prod() >= _LEAST_SEEN * area:
            row[f"density_{name}"] = vessels.mean()
    return row
