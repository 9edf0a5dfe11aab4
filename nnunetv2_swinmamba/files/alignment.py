"""Bringing a label onto the grid of its picture. It is turned and mirrored, but never resampled."""

from collections.abc import Iterator
from itertools import permutations, product

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats.frames import upright, upright_shape
from nnunetv2_swinmamba.files.geometry import LPS_TO_RAS, Geometry

_SAME_PLACE = 0.25  # pixels
_BLANK_AFFINES = (np.eye(4).tolist(), LPS_TO_RAS.tolist())  # what nibabel's and ITK's users write for none
_LOST_UNITS = (1, 1e-3, 1e3)  # a copied affine says nothing of microns or metres
_AS_STORED = slice(None)
_MIRRORED = slice(None, None, -1)


def aligned(frames: Iterator[np.ndarray], own: Geometry, grid: Geometry) -> Iterator[np.ndarray]:
    """A label's frames as they lie over a picture.

    Args:
        frames: The label's upright (H, W) frames.
        own: The label's geometry.
        grid: The picture's. Where only one of the two has a place in space, they pair pixel by pixel.

    Raises:
        InputError: The sizes or places differ, or it is unclear whether the label has the picture's turn.
    """
    if grid.orientation != 1 and own.orientation == 1:
        stored_shape = upright_shape(*grid.shape, grid.orientation)
        if own.shape == stored_shape == grid.shape:
            raise InputError(
                "its picture has an EXIF turn, and its size does not tell whether it was drawn on the stored "
                "pixels or on the turned ones. Save the picture without that tag, lying as this label does"
            )
        if own.shape == stored_shape:
            return (upright(frame, grid.orientation) for frame in frames)
    if own.affine and (turn := _turn_between(own, grid)):
        order, mirrors = turn
        if order[0] == 0 and mirrors[0] == _AS_STORED:  # a long run need not be held in memory
            return (frame[np.newaxis].transpose(order)[mirrors][0] for frame in frames)
        return iter(np.stack(list(frames)).transpose(order)[mirrors])
    if own.shape != grid.shape:
        raise InputError(f"is {own.size}, but the picture that it belongs to is {grid.size}")
    if _both_have_a_place(own, grid):
        raise InputError(
            "lies on another grid than the picture that it belongs to: their origins, directions or "
            "spacings differ. Resample it onto that grid, or copy that header if it was lost"
        )
    return frames


def _both_have_a_place(first: Geometry, second: Geometry) -> bool:
    if not (first.affine and second.affine):
        return False
    blanks = sum(each.affine in _BLANK_AFFINES for each in (first, second))
    # Beside other pixels of size 1, a blank affine is a place like any.
    return blanks == 0 or (blanks == 1 and first.spacing == second.spacing)


def _turn_between(own: Geometry, grid: Geometry) -> tuple[tuple[int, ...], tuple[slice, ...]] | None:
    """The order and mirroring of the axes that put each corner on one of the grid's."""
    is_long = np.array([*grid.shape[::-1], 1]) > 1  # 2D formats forget at which depth their plane lay
    affines = filter(None, [grid.affine, grid.calibrated_affine().tolist()])
    for affine, unit in product(affines, _LOST_UNITS):
        own_affine = np.diag([unit, unit, unit, 1]) @ np.array(own.affine)
        corners = _corners(own) @ np.linalg.solve(affine, own_affine).T
        for order, mirrors in product(permutations(range(3)), product([_AS_STORED, _MIRRORED], repeat=3)):
            if tuple(own.shape[axis] for axis in order) == grid.shape:
                misses = corners.transpose(*order, 3)[mirrors] - _corners(grid)
                if np.all(np.abs(misses[..., is_long]) < _SAME_PLACE):
                    return order, mirrors
    return None


def _corners(geometry: Geometry) -> np.ndarray:
    """(2, 2, 2, 4): the (column, row, frame, 1) of the first and last frame, row and column."""
    ends = np.meshgrid(*([0, length - 1] for length in geometry.shape), indexing="ij")
    return np.stack([*ends[::-1], np.ones((2, 2, 2))], axis=-1)
