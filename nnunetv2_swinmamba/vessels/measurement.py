"""From a mask to the rows of the three tables."""

from dataclasses import dataclass

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.vessels.anatomy import Anatomy
from nnunetv2_swinmamba.vessels.features import FEATURES
from nnunetv2_swinmamba.vessels.features.feature import Row, Subject, Table
from nnunetv2_swinmamba.vessels.graph import VesselGraph, graph_of_shares
from nnunetv2_swinmamba.vessels.roles import Role
from nnunetv2_swinmamba.vessels.scale import shares_of, usual_zoom

_MOST_FILLED = 0.9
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


def measure_vessels(
    mask: np.ndarray,
    spacing: Spacing | None,
    field: np.ndarray | None,
    added: np.ndarray | None,
    role: Role = "tree",
    anatomy: Anatomy | None = None,
) -> Measurements:
    """`measure` for boolean arrays. No width is read on or beside the pixels of `added`.

    Each mask of `anatomy` adds its columns. With arteries, veins and a disc, the image's row also has
    `cause`, which says why an equivalent is empty.
    """
    subject = _subject(mask, spacing, field, added, role, anatomy or Anatomy())
    subject.segments.extend(_row("segments", subject, index) for index in range(len(subject.graph.segments)))
    subject.junctions.extend(
        _row("junctions", subject, index) for index in range(len(subject.graph.junctions))
    )
    return Measurements(
        _tidy(_row("images", subject)),
        list(map(_tidy, subject.segments)),
        list(map(_tidy, subject.junctions)),
        [subject.in_picture(segment.points) for segment in subject.graph.segments],
    )


def _subject(
    mask: np.ndarray,
    spacing: Spacing | None,
    field: np.ndarray | None,
    added: np.ndarray | None,
    role: Role,
    anatomy: Anatomy,
) -> Subject:
    if field is None:
        field = np.ones(mask.shape, bool)
    elif field.shape != mask.shape or not field.any():
        raise InputError("the field of view is empty, or not of the mask's size")
    for name, layer in vars(anatomy).items():
        if isinstance(layer, np.ndarray) and layer.shape != mask.shape:
            raise InputError(f"is not of the size of its {name}")
    seen = field if anatomy.gradable is None else field & anatomy.gradable
    mask = mask & seen
    sides = np.array([spacing.rows, spacing.columns] if spacing else [1.0, 1.0])
    stretch = sides / sides.min()
    graph = VesselGraph([], [])
    if role == "tree":
        if np.count_nonzero(mask) > _MOST_FILLED * np.count_nonzero(field):
            raise InputError("is nearly all vessel, so it has no centre lines")
        zoom = usual_zoom(field, anatomy.disc, stretch)
        shares = _scaled(mask, stretch, zoom)
        graph = graph_of_shares(shares, None if added is None else _scaled(added, stretch, zoom) > 0)
        stretch = np.divide(shares.shape, mask.shape)
    return Subject(role, mask, field, seen, anatomy, spacing, sides, graph, stretch)


def _scaled(mask: np.ndarray, stretch: np.ndarray, zoom: float) -> np.ndarray:
    return with_square_pixels(mask, stretch) if zoom == 1 else shares_of(mask, stretch * zoom)


def with_square_pixels(mask: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    return shares_of(mask, stretch) > 0.5


def _row(table: Table, subject: Subject, *index: int) -> Row:
    row: Row = {}
    for feature in FEATURES:
        if feature.table == table and all(map(subject.has, feature.needs)):
            row |= dict.fromkeys(feature.columns)
            if feature.role in (None, subject.role):
                row |= feature.compute(subject, *index)
    return row


def _tidy(row: Row) -> Row:
    """Plain numbers, without meaningless digits."""
    return {column: rounded(value) for column, value in row.items()}


def rounded(value: object) -> object:
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float | np.floating) else value
