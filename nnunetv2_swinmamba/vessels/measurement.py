"""The numbers that people publish about a vessel mask. docs/measurement.md defines each."""

import math
import os
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import Picture
from nnunetv2_swinmamba.files.mask_notes import MaskNotes, read_notes
from nnunetv2_swinmamba.files.masks import as_mask
from nnunetv2_swinmamba.files.spacing import Spacing, read_spacing
from nnunetv2_swinmamba.vessels.centre_line import distances_along
from nnunetv2_swinmamba.vessels.graph import Junction, Segment, vessel_graph
from nnunetv2_swinmamba.vessels.shape import fractal_dimension, mean_curvature, tortuosity_density

Row = dict[str, Any]
IMAGE_COLUMNS = (
    "unit", "pixel_size", "pixel_size_from", "field_area", "density", "length", "length_density", "calibre",
    "tortuosity", "arc_chord", "curvature", "segments", "bifurcations", "crossings", "angle",
    "fractal_dimension",
)  # fmt: skip
SEGMENT_COLUMNS = (
    "segment", "unit", "length", "calibre", "narrowest", "narrowest_row", "narrowest_column", "arc_chord",
    "curvature", "tortuosity", "from_junction", "to_junction",
)  # fmt: skip
JUNCTION_COLUMNS = (
    "junction", "unit", "row", "column", "kind", "angle", "parent_calibre", "larger_calibre",
    "smaller_calibre",
)  # fmt: skip

# What is refused.
MAX_CALIBRE = 400  # pixels: the time for a skeleton grows with it
_MOST_FILLED = 0.9
_MOST_SPECKS, _SPECKS_ALWAYS_ALLOWED = 1 / 30, 100  # pieces and holes: for each pixel, and in all
_MOST_STRETCH = 10  # one side of a pixel over the other

_LARGEST_PINHOLE = 0.25  # of the square of the mean calibre
_NARROWING_SMOOTHING = 2.0  # pixels along the vessel, or half its radius if that is more
_TAPER_CALIBRES = 1.5  # this near a free end, a vessel fades out and has no narrowing
_SHORTEST_FOR_SHAPE = 3  # calibres
_ABOUT_AS_WIDE = 0.85
_DIGITS = 6


@dataclass(frozen=True)
class Measurements:
    """Rows of the three tables, as dictionaries. What cannot be measured is None.

    Attributes:
        image: The numbers for the whole mask.
        segments: A row for each vessel between two junctions or ends.
        junctions: A row for each bifurcation or crossing.
        centre_lines: For each segment, its rows and columns in pixels, as (points, 2).
    """

    image: Row
    segments: list[Row]
    junctions: list[Row]
    centre_lines: list[np.ndarray]


def measure(
    mask: Picture, pixel_size: float | None = None, field_of_view: np.ndarray | None = None
) -> Measurements:
    """Measure the vessels in a mask.

    Args:
        mask: An (H, W) array, a Pillow image or a file. A file also gives its own pixel size and, if
            `swinmamba predict` wrote it, the field of view and the pixels that the connection step added.
        pixel_size: In millimetres. Without one, lengths are in pixels.
        field_of_view: (H, W), non-zero where vessels could be seen. By default, the whole image.

    Raises:
        InputError: It is no mask of vessels, or the other arguments do not suit it.

    Example:
        >>> measure("out/masks/photo.png").image["calibre"]
    """
    vessels, notes = as_mask(mask), MaskNotes()
    if isinstance(mask, str | os.PathLike):
        notes = read_notes(Path(mask)) or MaskNotes(spacing=read_spacing(Path(mask)))
    field = notes.field_mask(vessels.shape) if field_of_view is None else np.asarray(field_of_view, bool)
    spacing = notes.spacing if pixel_size is None else Spacing.given(pixel_size)
    return measure_vessels(vessels, spacing, field, notes.added_mask(vessels.shape))


def measure_vessels(
    mask: np.ndarray, spacing: Spacing | None, field: np.ndarray | None, added: np.ndarray | None
) -> Measurements:
    """`measure` for boolean arrays."""
    if field is not None:
        if field.shape != mask.shape or not field.any():
            raise InputError("the field of view is empty, or not of the mask's size")
        mask = mask & field
    field_pixels = mask.size if field is None else int(field.sum())
    density = int(mask.sum()) / field_pixels
    if density > _MOST_FILLED:
        raise InputError("is nearly all vessel, so it has no centre lines")
    sides = np.array([spacing.rows, spacing.columns] if spacing else [1.0, 1.0])
    size, unit = float(sides.min()), "mm" if spacing else "px"
    squared = _with_square_pixels(mask, sides / size)
    stretch = np.divide(squared.shape, mask.shape)
    graph = vessel_graph(
        _without_pinholes(squared), None if added is None else _with_square_pixels(added, stretch)
    )

    def in_image(points: np.ndarray) -> np.ndarray:
        return (points + 0.5) / stretch - 0.5

    segments = [_segment_row(segment, size) for segment in graph.segments]
    junctions = [_junction_row(junction, segments) for junction in graph.junctions]
    for number, (row, segment) in enumerate(zip(segments, graph.segments, strict=True), 1):
        row |= {"segment": number, "unit": unit}
        if row["narrowest"] is not None:
            row["narrowest_row"], row["narrowest_column"] = in_image(row.pop("place"))
        row["from_junction"], row["to_junction"] = (
            None if end is None else end + 1 for end in segment.junctions
        )
    for number, (row, junction) in enumerate(zip(junctions, graph.junctions, strict=True), 1):
        row |= {"junction": number, "unit": unit}
        row["row"], row["column"] = in_image(junction.place)
    lines, area = [segment.points for segment in graph.segments], field_pixels * float(sides.prod())
    image = _summary(segments, junctions, area) | {
        "unit": unit,
        "pixel_size": math.sqrt(sides.prod()) if spacing else None,
        "pixel_size_from": spacing.origin if spacing else None,
        "density": density,
        "fractal_dimension": fractal_dimension(lines, math.sqrt(area) / size),
    }
    return Measurements(
        _tidy(image, IMAGE_COLUMNS),
        [_tidy(row, SEGMENT_COLUMNS) for row in segments],
        [_tidy(row, JUNCTION_COLUMNS) for row in junctions],
        list(map(in_image, lines)),
    )


def _with_square_pixels(mask: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    if stretch.max() > _MOST_STRETCH:
        raise InputError(f"its pixels are over {_MOST_STRETCH} times as long as wide. Give --pixel-size")
    height, width = np.rint(mask.shape * stretch).astype(int)
    if (height, width) == mask.shape:
        return mask
    return (
        np.asarray(Image.fromarray(mask * np.uint8(255)).resize((width, height), Image.Resampling.BILINEAR))
        > 127
    )


def _without_pinholes(mask: np.ndarray) -> np.ndarray:
    """A hole of a few pixels within a vessel would become a loop with two junctions."""
    grounds, holes = ndimage.label(~np.pad(mask, 1))
    specks = holes + ndimage.label(mask, np.ones((3, 3)))[1]
    if specks > max(_SPECKS_ALWAYS_ALLOWED, _MOST_SPECKS * mask.size):
        raise InputError(f"looks like noise, not vessels: it has {specks} pieces and holes")
    if (
        min(mask.shape) > MAX_CALIBRE
        and ndimage.minimum_filter(mask[::8, ::8], MAX_CALIBRE // 8, mode="constant").any()
    ):
        raise InputError(f"has a solid part over {MAX_CALIBRE} pixels wide, which is no vessel")
    # The edges that a grid shows are 4 / π times as long as the vessel's own.
    edge = (
        (np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])) * np.pi / 4
    )
    is_pinhole = np.bincount(grounds.ravel()) <= _LARGEST_PINHOLE * (2 * mask.sum() / max(edge, 1)) ** 2
    is_pinhole[:2] = False  # the vessels, and the ground around them
    return mask | is_pinhole[grounds[1:-1, 1:-1]] if is_pinhole.any() else mask


def _segment_row(segment: Segment, size: float) -> Row:
    length, calibre = float(distances_along(segment.points)[-1]), segment.calibre
    row: Row = {"length": length * size, "calibre": calibre and calibre * size, "narrowest": None}
    if calibre is None:
        return row
    widths = segment.widths(max(_NARROWING_SMOOTHING, calibre / 4))
    taper = math.ceil(_TAPER_CALIBRES * calibre)
    for end, tip in zip(segment.junctions, (widths[:taper], widths[-taper:]), strict=True):
        if end is None:
            tip[:] = np.nan
    if np.isfinite(widths).sum() >= calibre:
        place = np.nanargmin(widths)
        row |= {"narrowest": min(1.0, widths[place] / calibre), "place": segment.clear.points[place]}
    if length >= _SHORTEST_FOR_SHAPE * calibre and len(clear := segment.clear.points) > 2:
        chord = math.dist(segment.points[0], segment.points[-1])
        row["arc_chord"] = length / chord if chord > calibre else None
        row["curvature"], row["tortuosity"] = mean_curvature(clear) / size, tortuosity_density(clear) / size
    return row


def _junction_row(junction: Junction, segments: list[Row]) -> Row:
    """The parent is the widest vessel. Of several about as wide, it is the one that faces the other two."""
    calibres = [segments[arm.segment]["calibre"] for arm in junction.arms]
    if junction.kind != "bifurcation" or None in calibres:
        return {"kind": junction.kind}
    angle, parent = min(
        (
            math.degrees(math.acos(np.clip(junction.arms[a].direction @ junction.arms[b].direction, -1, 1))),
            3 - a - b,
        )
        for a, b in combinations(range(3), 2)
        if calibres[3 - a - b] >= _ABOUT_AS_WIDE * max(calibres)
    )
    parent_calibre = calibres.pop(parent)
    return {
        "kind": junction.kind,
        "angle": angle,
        "parent_calibre": parent_calibre,
        "larger_calibre": max(calibres),
        "smaller_calibre": min(calibres),
    }


def _summary(segments: list[Row], junctions: list[Row], area: float) -> Row:
    def by_length(column: str) -> float | None:
        known = [
            (row[column], row["length"]) for row in segments if row.get(column) is not None and row["length"]
        ]
        return (
            sum(value * length for value, length in known) / sum(length for _, length in known)
            if known
            else None
        )

    length, kinds = sum(row["length"] for row in segments), [row["kind"] for row in junctions]
    angles = [row["angle"] for row in junctions if "angle" in row]
    return {column: by_length(column) for column in ("calibre", "tortuosity", "arc_chord", "curvature")} | {
        "field_area": area,
        "length": float(length),
        "length_density": length / area,
        "segments": len(segments),
        "bifurcations": kinds.count("bifurcation"),
        "crossings": kinds.count("crossing"),
        "angle": np.median(angles) if angles else None,
    }


def _tidy(row: Row, columns: tuple[str, ...]) -> Row:
    """Every column, in order, as plain numbers without meaningless digits."""
    values = (row.get(column) for column in columns)
    rounded = (
        float(f"{value:.{_DIGITS}g}") if isinstance(value, float | np.floating) else value for value in values
    )
    return dict(zip(columns, rounded, strict=True))
