"""From a mask and two points to the diameters between them, and their tightest place."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal
from scipy.spatial import KDTree
from skimage.transform import resize

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.vessels.features.feature import Row
from nnunetv2_swinmamba.vessels.kernels import distances_along
from nnunetv2_swinmamba.vessels.lumen.course import course_between
from nnunetv2_swinmamba.vessels.lumen.density import absorbing_squares
from nnunetv2_swinmamba.vessels.lumen.reference import reference_of
from nnunetv2_swinmamba.vessels.measurement import rounded, with_square_pixels

Point = tuple[float, float]
LESION_COLUMNS = ("unit", "minimal_diameter", "reference_diameter", "stenosis", "length", "row", "column")

# In pixels.
_FARTHEST_POINT = 5  # from the vessel
_LEAST_READABLE = 10
_LEAST_WINDOW = 9  # of the smoothing along the vessel; it is about a diameter if that is more
_RIPPLE = (1.2, 1.8)  # a dip below the first is the grid's, and one above the second the vessel's
_CALM_WINDOWS = 3
_BESIDE_A_BRIDGE = 3
# Shares of the reference.
_NARROWED = (0.75, 0.9)  # below the first, the picture counts alone; above the second, the mask
_WITHIN_A_LESION = 0.9

_MOST_CORRECTION = 0.5  # of the mask's width: the edge of a rib can cancel a faint vessel's shadow


@dataclass(frozen=True)
class Profile:
    """A vessel between two points. The arrays have a value for about each pixel of the way.

    Attributes:
        distance: From the start. Lengths are in `lesion["unit"]`.
        row: In the mask's pixels.
        column: Likewise.
        diameter: NaN where it cannot be read.
        reference: The diameter that a healthy taper would have.
        lesion: The tightest place against the reference: `unit`, `minimal_diameter`, `reference_diameter`,
            `stenosis` in per cent, `length`, `row` and `column`. What cannot be measured is None.
    """

    distance: np.ndarray
    row: np.ndarray
    column: np.ndarray
    diameter: np.ndarray
    reference: np.ndarray
    lesion: Row


def profile_between(
    mask: np.ndarray,
    start: Point,
    end: Point,
    spacing: Spacing | None = None,
    added: np.ndarray | None = None,
    grey: np.ndarray | None = None,
) -> Profile:
    """`profile` for arrays of one shape. The pixels of `added` only say that a vessel goes on."""
    sides = np.array([spacing.rows, spacing.columns] if spacing else [1.0, 1.0])
    tree = with_square_pixels(_piece_with(mask, start, end), sides / sides.min())
    stretch = np.divide(tree.shape, mask.shape)
    course = course_between(tree, *((np.array([start, end]) + 0.5) * stretch - 0.5))
    places = (course.points + 0.5) / stretch - 0.5
    is_bridged = np.zeros(len(places), bool)
    if added is not None and added.any():
        is_bridged = KDTree(np.argwhere(added & mask)).query(places)[0] < _BESIDE_A_BRIDGE
    widths = np.where(is_bridged, np.nan, course.widths)
    if np.count_nonzero(course.is_clear & ~is_bridged) < _LEAST_READABLE:
        raise InputError(
            "Too little vessel lies between the points, clear of junctions. Set them further apart."
        )

    distances = distances_along(course.points)
    window = max(_LEAST_WINDOW, round(np.nanmax(widths)) | 1)
    diameters = _smoothed(widths, window)
    reference = reference_of(
        distances, np.where(course.is_clear, diameters, np.nan), distances[course.junctions]
    )
    diameters = _without_ripples(diameters, reference, window)
    if grey is not None:
        picture = resize(grey, tree.shape, preserve_range=True)
        squares = absorbing_squares(picture, with_square_pixels(mask, stretch), course, reference)
        diameters = _blended(diameters, np.sqrt(_smoothed(squares, window)), reference)

    distances *= sides.min()
    diameters *= sides.min()
    reference *= sides.min()
    lesion = dict.fromkeys(LESION_COLUMNS) | {"unit": spacing.unit if spacing else "px"}
    if np.isfinite(diameters[is_bridged & course.is_clear]).all():  # else the gap may be the tightest place
        lesion |= _tightest(distances, places, diameters, reference)
    return Profile(distances, places[:, 0], places[:, 1], diameters, reference, lesion)


def _piece_with(mask: np.ndarray, start: Point, end: Point) -> np.ndarray:
    """The connected part of the mask that holds both points."""
    if not mask.any():
        raise InputError("The mask holds no vessel.")
    pieces = ndimage.label(mask, np.ones((3, 3)))[0]
    first, last = (pieces[_on_a_vessel(mask, *each)] for each in ((start, "start"), (end, "end")))
    if first != last:
        others = np.argwhere(pieces == last)
        gaps = KDTree(np.argwhere(pieces == first)).query(others)[0]
        row, column = others[gaps.argmin()]
        raise InputError(
            "The start and the end are not connected in the mask. Their vessels come nearest at "
            f"{row},{column}, {gaps.min():.0f} pixels apart."
        )
    return pieces == first


def _on_a_vessel(mask: np.ndarray, point: Point, name: str) -> tuple[int, int]:
    """The vessel's pixel that is nearest to the point."""
    if np.shape(point) != (2,):
        raise InputError(f"The {name} is a row and a column, not {point!r}.")
    described = f"The {name}, {point[0]:g},{point[1]:g},"
    if not all(-1 < place < side for place, side in zip(point, mask.shape, strict=True)):
        raise InputError(
            f"{described} lies outside the mask's {mask.shape[0]} rows and {mask.shape[1]} columns."
        )
    pixels = np.argwhere(mask)
    row, column = pixels[np.hypot(*(pixels - point).T).argmin()]
    if math.dist(point, (row, column)) > _FARTHEST_POINT:
        raise InputError(
            f"{described} is off the vessel, which is nearest at {row},{column}. The row comes first."
        )
    return row, column


def _smoothed(values: np.ndarray, window: int) -> np.ndarray:
    """By parabolas, which even out the steps of the pixels but keep a short lesion's depth. NaN stays."""
    (known,) = np.isfinite(values).nonzero()
    if not len(known):
        return values
    filled = np.interp(np.arange(len(values)), known, values[known])
    smooth = signal.savgol_filter(filled, window, 2, mode="mirror")
    return np.where(np.isfinite(values), smooth.clip(0), np.nan)


def _without_ripples(diameters: np.ndarray, reference: np.ndarray, window: int) -> np.ndarray:
    """A mask's edges step by whole pixels. Away from lesions, no detail is lost by smoothing those away."""
    longer = _CALM_WINDOWS * window
    least = ndimage.minimum_filter1d(np.nan_to_num(diameters - reference), longer)
    calm = np.interp(-least, _RIPPLE, (1, 0))
    ripples = diameters - reference - _mean_nearby(diameters - reference, longer)
    return diameters - calm * ripples


def _mean_nearby(values: np.ndarray, window: int) -> np.ndarray:
    total, count = (
        ndimage.uniform_filter1d(each, window) for each in (np.nan_to_num(values), 1.0 * np.isfinite(values))
    )
    return total / np.maximum(count, 1 / window)


def _blended(of_the_mask: np.ndarray, of_the_picture: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """A mask rounds a narrowing off, but is the steadier of the two along a healthy stretch."""
    share = np.interp((of_the_mask + of_the_picture) / 2 / reference, _NARROWED, (1, 0))
    both = of_the_mask + share * np.maximum(of_the_picture - of_the_mask, -_MOST_CORRECTION * of_the_mask)
    return np.where(np.isnan(both), np.fmin(of_the_mask, of_the_picture), both)


def _tightest(distances: np.ndarray, places: np.ndarray, diameters: np.ndarray, reference: np.ndarray) -> Row:
    shares = diameters / reference
    place = int(np.nanargmin(shares))
    (known,) = np.isfinite(shares).nonzero()
    stretches = ndimage.label(np.interp(range(len(shares)), known, shares[known]) < _WITHIN_A_LESION)[0]
    numbers = {
        "minimal_diameter": diameters[place],
        "reference_diameter": reference[place],
        "stenosis": max(0.0, 100 * (1 - shares[place])),
        "length": np.ptp(distances[stretches == stretches[place]]) if stretches[place] else 0.0,
        "row": places[place, 0],
        "column": places[place, 1],
    }
    return {column: rounded(value) for column, value in numbers.items()}
