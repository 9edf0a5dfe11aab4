"""What a feature is, and what it is given."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.vessels.anatomy import Anatomy, Layer
from nnunetv2_swinmamba.vessels.graph import VesselGraph
from nnunetv2_swinmamba.vessels.roles import Role

Row = dict[str, Any]
Table = Literal["segments", "junctions", "images"]
Need = Layer | Literal["gradable", "mm"]  # a mask of the `Anatomy`, or a spacing in millimetres
_Result = TypeVar("_Result")


@dataclasses.dataclass(frozen=True)
class Subject:
    """One output of one picture. The graph has pixels of its own, which are square."""

    role: Role
    mask: np.ndarray  # within `seen`
    field: np.ndarray
    seen: np.ndarray  # the gradable part of the field
    anatomy: Anatomy
    spacing: Spacing | None
    sides: np.ndarray  # of the picture's pixels, in the unit
    graph: VesselGraph  # empty for a region
    stretch: np.ndarray  # the graph's rows and columns for one of the picture's
    # The rows so far: a feature may use the columns of those that are listed before it.
    segments: list[Row] = dataclasses.field(default_factory=list)
    junctions: list[Row] = dataclasses.field(default_factory=list)
    shared: dict[object, Any] = dataclasses.field(default_factory=dict)  # see `once`

    @property
    def unit(self) -> str:
        return self.spacing.unit if self.spacing else "px"

    @cached_property
    def pixel_side(self) -> float:
        """Of the graph's pixels, in the unit."""
        return math.sqrt((self.sides / self.stretch).prod())

    @cached_property
    def area(self) -> float:
        return np.count_nonzero(self.mask) * self.sides.prod()

    @cached_property
    def field_area(self) -> float:
        return np.count_nonzero(self.field) * self.sides.prod()

    @cached_property
    def seen_area(self) -> float:
        return np.count_nonzero(self.seen) * self.sides.prod()

    @property
    def field_width(self) -> float:
        """Of a square with the field's area, in the graph's pixels."""
        return math.sqrt(self.field_area) / self.pixel_side

    def has(self, need: Need) -> bool:
        return self.unit == "mm" if need == "mm" else getattr(self.anatomy, need) is not None

    def in_picture(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) / self.stretch - 0.5

    def in_graph(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) * self.stretch - 0.5


class Feature(NamedTuple):
    table: Table
    columns: tuple[str, ...]
    role: Role | None
    needs: Sequence[Need]
    compute: Callable[..., Row]


def feature(
    table: Table, *columns: str, role: Role | None = "tree", needs: Sequence[Need] = ()
) -> Callable[[Callable[..., Row]], Feature]:
    """Make a function the source of these columns.

    It takes the `Subject` and, for the tables of segments and junctions, the index of one. A column that it
    leaves out is empty, as all are for an output with another `role`. Without all that it `needs`, the row
    does not have its columns at all.
    """
    return lambda compute: Feature(table, columns, role, needs, compute)


def once(compute: Callable[[Subject], _Result]) -> Callable[[Subject], _Result]:
    """For work that several features share: it is done once for each subject."""

    def remembered(subject: Subject) -> _Result:
        if compute not in subject.shared:
            subject.shared[compute] = compute(subject)
        return subject.shared[compute]

    return remembered
