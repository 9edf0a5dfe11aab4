"""What is saved of a measured mask: its graph as GeoJSON, a picture, and the rows of the tables."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from nnunetv2_swinmamba.files.images import to_display
from nnunetv2_swinmamba.files.mask_notes import MaskNotes
from nnunetv2_swinmamba.files.spreadsheet import refuse_to_replace_table, write_csv
from nnunetv2_swinmamba.files.stamps import STAMP_KEY, stamped_png
from nnunetv2_swinmamba.vessels.measurement import (
    JUNCTION_COLUMNS,
    SEGMENT_COLUMNS,
    Measurements,
    Row,
    measure_vessels,
)

GRAPHS, PICTURES = "graphs", "centre_lines"  # the folders
GRAPH_ENDING = ".geojson"
_TABLES = {"LineString": ("segments.csv", SEGMENT_COLUMNS), "Point": ("junctions.csv", JUNCTION_COLUMNS)}
_KEYS = ("image", "class")

# Calibres, from a third of the image's mean to three times it, run through these colours.
_CALIBRE_COLOURS = np.array([(70, 110, 255), (0, 215, 215), (70, 230, 70), (255, 220, 0), (255, 70, 30)])
_CALIBRE_RANGE = 3
_UNKNOWN_COLOUR = (170, 170, 170)
_JUNCTION_COLOURS = {"bifurcation": (255, 255, 255), "crossing": (255, 0, 255), "complex": (255, 170, 200)}
LEGEND = {
    "a third of the image's mean calibre": tuple(_CALIBRE_COLOURS[0]),
    "the mean": tuple(_CALIBRE_COLOURS[2]),
    "three times the mean": tuple(_CALIBRE_COLOURS[-1]),
    "no calibre": _UNKNOWN_COLOUR,
    **{f"ring: {kind}": colour for kind, colour in _JUNCTION_COLOURS.items()},
}
_PICTURE_SIDE, _LINE_WIDTH, _RING_RADIUS = 1200, 3, 6
_MASK_GREY, _IMAGE_BRIGHTNESS = 70, 0.6


def measure_classes(
    labels: np.ndarray, notes: MaskNotes, field: np.ndarray | None = None
) -> dict[str, Measurements]:
    """Each class by its name, which is "vessel" if there is one. `field` replaces that of the notes."""
    field, added = notes.field_mask(labels.shape) if field is None else field, notes.added_mask(labels.shape)
    return {
        name: measure_vessels(labels == number, notes.spacing, field, added)
        for number, name in enumerate(notes.classes or ["vessel"], 1)
    }


def image_rows(by_class: Mapping[str, Measurements]) -> list[Row]:
    return [{"class": name} | measured.image for name, measured in by_class.items()]


def headline(rows: list[Row]) -> dict[str, str]:
    """The few numbers that a report shows under a picture."""
    facts: dict[str, str] = {}
    for row in rows:
        units = {
            "density": "",
            "calibre": f" {row['unit']}",
            "tortuosity": f" /{row['unit']}",
            "bifurcations": "",
        }
        prefix = f"{row['class']} " if len(rows) > 1 else ""
        facts |= {
            prefix + key: f"{row[key]:.3g}{unit}" for key, unit in units.items() if row[key] is not None
        }
    return facts


def saved_files(
    by_class: Mapping[str, Measurements], labels: np.ndarray, image: np.ndarray | None, stamp: str
) -> dict[str, bytes]:
    """The content of the file for GRAPHS and of the one for PICTURES."""
    return {
        GRAPHS: _geojson(by_class, stamp),
        PICTURES: stamped_png(_picture(by_class, labels, image), stamp),
    }


def _geojson(by_class: Mapping[str, Measurements], stamp: str) -> bytes:
    def feature(shape: str, points: Any, properties: Row) -> Row:
        # x and y from the picture's corner, as QuPath has them.
        coordinates = (np.asarray(points)[..., ::-1] + 0.5).round(2).tolist()
        return {
            "type": "Feature",
            "geometry": {"type": shape, "coordinates": coordinates},
            "properties": properties,
        }

    features = []
    for name, measured in by_class.items():
        for row, line in zip(measured.segments, measured.centre_lines, strict=True):
            features.append(feature("LineString", [*line[:-1:2], line[-1]], {"class": name} | row))
        features += [
            feature("Point", (row["row"], row["column"]), {"class": name} | row) for row in measured.junctions
        ]
    return json.dumps(
        {STAMP_KEY: stamp, "type": "FeatureCollection", "features": features}, separators=(",", ":")
    ).encode()


def _picture(
    by_class: Mapping[str, Measurements], labels: np.ndarray, image: np.ndarray | None
) -> np.ndarray:
    zoom = _PICTURE_SIDE / max(labels.shape)
    ground = Image.fromarray(
        (labels > 0) * np.uint8(_MASK_GREY) if image is None else to_display(image)
    ).convert("L")
    ground = ground.resize([max(1, round(zoom * side)) for side in ground.size], Image.Resampling.BILINEAR)
    picture = (ground if image is None else ground.point(lambda grey: grey * _IMAGE_BRIGHTNESS)).convert(
        "RGB"
    )
    pen = ImageDraw.Draw(picture)
    for measured in by_class.values():
        for row, line in zip(measured.segments, measured.centre_lines, strict=True):
            colour = (
                _colour_of(row["calibre"] / measured.image["calibre"]) if row["calibre"] else _UNKNOWN_COLOUR
            )
            pen.line((zoom * (line[:, ::-1] + 0.5)).ravel().tolist(), colour, _LINE_WIDTH)
        for row in measured.junctions:
            centre = zoom * (row["column"] + 0.5), zoom * (row["row"] + 0.5)
            pen.circle(centre, _RING_RADIUS, outline=_JUNCTION_COLOURS[row["kind"]], width=2)
    return np.asarray(picture)


def _colour_of(relative_calibre: float) -> tuple[int, ...]:
    stops = np.linspace(-1, 1, len(_CALIBRE_COLOURS)) * np.log(_CALIBRE_RANGE)
    return tuple(round(np.interp(np.log(relative_calibre), stops, channel)) for channel in _CALIBRE_COLOURS.T)


def refuse_to_replace_tables(folder: Path) -> None:
    for file, columns in _TABLES.values():
        refuse_to_replace_table(folder / file, (*_KEYS, columns[0]))


def write_tables(folder: Path, names: Iterable[str]) -> None:
    """segments.csv and junctions.csv, from the graphs of these images. One graph is in memory at a time."""
    files = {name: folder / GRAPHS / f"{name}{GRAPH_ENDING}" for name in names}

    def rows(shape: str) -> Iterator[Row]:
        for name, file in files.items():
            features = json.loads(file.read_bytes())["features"] if file.exists() else []
            yield from (
                {"image": name} | each["properties"] for each in features if each["geometry"]["type"] == shape
            )

    for shape, (table, columns) in _TABLES.items():
        write_csv(folder / table, rows(shape), (*_KEYS, *columns))
