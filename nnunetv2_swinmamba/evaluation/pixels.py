"""Reading a case's files onto one grid."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.evaluation.cases import Case, Input
from nnunetv2_swinmamba.files.classes import Classes, numbered
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.images import read_channel_files, read_frames
from nnunetv2_swinmamba.files.labels import read_label_frames
from nnunetv2_swinmamba.files.masks import read_field_of_view


class Pixels(NamedTuple):
    """The masks are boolean, or the classes' numbers."""

    reference: np.ndarray
    predictions: list[np.ndarray]  # the second is the one to compare with
    inside: np.ndarray | None
    image: np.ndarray | None


class CaseReader:
    """It keeps the last case's files, so that a stack is decoded once for all its frames."""

    def __init__(self) -> None:
        self._kept: dict[Path, list[np.ndarray]] = {}

    def read(self, case: Case) -> Pixels:
        """Raises InputError, with a line for each file that is unreadable or does not fit."""
        inputs = filter(None, [case.reference, *case.predictions, case.field_of_view, *case.image_files])
        self._kept = {each.file: self._kept[each.file] for each in inputs if each.file in self._kept}
        grid = _grid_of(case)
        problems = []

        def frame(source: Input, read: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
            try:
                if source.file not in self._kept:
                    self._kept[source.file] = list(read())
                return self._kept[source.file][source.index]
            except InputError as error:
                problems.append(str(error))
                return np.empty(0)

        reference = frame(case.reference, partial(_read_masks, case.reference, case.classes, grid))
        # A model sees the picture as viewers show it.
        upright = replace(grid, orientation=1) if grid else None
        predictions = [
            frame(each, partial(_read_prediction, each, case.classes, upright)) for each in case.predictions
        ]
        field = case.field_of_view
        inside = frame(field, partial(_read_field, field, grid)) if field else None
        image = frame(case.image_files[0], partial(_read_images, case)) if case.image_files else None
        if image is not None and image.size and reference.size and image.shape[:2] != reference.shape:
            problems.append(
                f"{case.image_files[0]} is {_size(image)}, but {case.reference} is {_size(reference)}"
            )
        if problems:
            raise InputError("\n".join(problems))
        return Pixels(reference, predictions, inside, image)


def _grid_of(case: Case) -> Geometry | None:
    """The recorded grid, or else the first with a place or a turn, or else the reference's."""
    for mask in (*case.predictions, case.reference):
        if mask.record and mask.record.grid:
            return mask.record.grid
    inputs = [*case.image_files[:1], case.reference, *case.predictions]
    grids = (each.geometry for each in inputs if each.geometry)
    return next((grid for grid in grids if grid.affine or grid.orientation != 1), case.reference.geometry)


def _for_frames_of(source: Input, grid: Geometry | None) -> Geometry | None:
    """A run's frames may be a stack on one side, and a file each on the other."""
    if grid is None or (source.length > 1) == (grid.shape[0] > 1):
        return grid
    affine = grid.affine if source.length == 1 else None
    return replace(grid, shape=(source.length, *grid.shape[1:]), affine=affine)


def _read_masks(source: Input, classes: Classes | None, grid: Geometry | None) -> list[np.ndarray]:
    if classes and source.record and len(own := source.record.classes) > 1:
        if set(own) != set(classes):
            raise InputError(f"{source.file}: has the classes {', '.join(own)}, not {', '.join(classes)}")
        classes = {name: own.index(name) + 1 for name in classes}
    onto = _for_frames_of(source, grid)
    return list(read_label_frames(source.file, classes, onto=onto, is_ours=bool(source.record)))


def _read_prediction(source: Input, classes: Classes | None, grid: Geometry | None) -> list[np.ndarray]:
    try:
        return _read_masks(source, classes, grid)
    except InputError:
        if not classes or set(classes.values()) & set(range(len(classes) + 1)):
            raise
        return _read_masks(source, numbered(list(classes)), grid)  # as nnU-Net writes its predictions


def _read_field(source: Input, grid: Geometry | None) -> list[np.ndarray]:
    return [read_field_of_view(source.file, _for_frames_of(source, grid))]


def _size(pixels: np.ndarray) -> str:
    return f"{pixels.shape[1]}×{pixels.shape[0]} pixels"


def _read_images(case: Case) -> Iterable[np.ndarray]:
    first = case.image_files[0]
    if first.length > 1:
        return read_frames(first.file)
    return [read_channel_files([each.file for each in case.image_files])]
