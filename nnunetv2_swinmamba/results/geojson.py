"""A picture's graph as GeoJSON, as QuPath reads it."""

import json
from collections.abc import Mapping
from typing import Any

from nnunetv2_swinmamba.results.pictures import sparser
from nnunetv2_swinmamba.vessels.features.feature import Row
from nnunetv2_swinmamba.vessels.measurement import Measurements

_POINTS_ACROSS = 300  # a centre line from one side of the picture to the other has so many
_LEAST_STEP = 2  # pixels
_KEYS = ("segment", "junction", "unit", "kind")
_WHOLE_PIXELS_FROM = 8  # a step so long needs no decimals
_PLACE = ("row", "column")


def as_geojson(by_class: Mapping[str, Measurements], shape: tuple[int, int]) -> str:
    """A LineString for each segment and a Point for each junction, in x and y from the picture's corner."""
    step = max(_LEAST_STEP, max(shape) / _POINTS_ACROSS)
    features = []
    for name, measured in by_class.items():
        for row, line in zip(measured.segments, measured.centre_lines, strict=True):
            points = sparser(line, step)
            points = points.round(1) if step < _WHOLE_PIXELS_FROM else points.round().astype(int)
            features.append(_feature("LineString", points.tolist(), name, row))
        for row in measured.junctions:
            place = [round(row[axis] + 0.5, 1) for axis in reversed(_PLACE)]
            features.append(_feature("Point", place, name, row))
    return json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":"))


def _feature(shape: str, coordinates: list[Any], name: str, row: Row) -> dict[str, Any]:
    """Of the properties, QuPath takes only the classification and the measurements."""
    keys = {key: row[key] for key in _KEYS if key in row}
    others = (key for key in row if key not in _KEYS + _PLACE and isinstance(row[key], int | float))
    numbers = {key: int(row[key]) if isinstance(row[key], bool) else row[key] for key in others}
    kind = {"name": row.get("vessel") or name}
    return {
        "type": "Feature",
        "geometry": {"type": shape, "coordinates": coordinates},
        "properties": {"class": name, **keys, "classification": kind, "measurements": numbers},
    }
