"""Finding the round field of a fundus photograph."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.inference.frame import Box, find_frame, survey
from nnunetv2_swinmamba.models.manifest import LEAST_FIELD_DIAMETER

RIM = 0.005  # of the diameter: this much of the field's edge is never marked
_SURVEY_SIDE = 400  # the field is found on a copy no larger than this; sizes below are in its pixels
_MOST_CROPPING = 50  # a field's diameter over the shorter side of a crop from it

# Telling the field from its surround.
_CORNER_DIVISOR = 50  # a corner, which shows the surround, is the shorter side over this
_DARKEST_QUANTILE = 0.02
_USUAL_CONTRAST_QUANTILE = 0.9
_FAINTEST = (0.1, 0.03)  # the field's darkest part as a share of its usual contrast, tried in turn
_FAINTEST_ON_FILM, _LEAST_FRAME_FILLED = (0.1, 0.2, 0.35), 0.8
_LETTERING_WIDTH = 5
_MOST_CANDIDATES = 4

# Accepting a lit piece as a round field.
_LEAST_SHARE_IN_DISC, _LEAST_DISC_FILLED = 0.9, 0.6
_STEP_DISTANCE = 0.03  # of the radius: the contrast is compared this far within and beyond the edge
_STEP_QUANTILE, _LEAST_STEP = 0.75, 2

# Fitting an ellipse to its edge.
_TRIALS = 300
_MOST_ELONGATED = 1.8
_EDGE_TOLERANCE = 0.008  # of the radius
_LEAST_EDGE_POINTS, _LEAST_SHARE_ON_ELLIPSE = 20, 1 / 3


@dataclass(frozen=True)
class Field:
    """Where vessels can be seen: a photograph's round field, or else a rectangle."""

    diameter: float  # for a rectangle, the side of a square of its area
    outline: np.ndarray  # (points, 2): x and y of a convex polygon, with pixel centres at halves
    rim: float = 0  # pixels

    @classmethod
    def filling(cls, box: Box) -> "Field":
        (top, bottom), (left, right) = ((span.start, span.stop) for span in box)
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
        return cls(math.sqrt((bottom - top) * (right - left)), corners)

    @property
    def is_round(self) -> bool:
        return self.rim > 0


def find_field(image: np.ndarray) -> Field:
    """`find_round_field`, or an InputError."""
    if field := find_round_field(image):
        return field
    raise InputError(
        f"no round field of view of at least {LEAST_FIELD_DIAMETER} pixels was found, so the scale is "
        "unknown. For a crop of a fundus photograph, give the whole field's diameter in pixels with "
        "--field-diameter"
    )


def find_round_field(image: np.ndarray) -> Field | None:
    """The field may be cut off by the frame or by bars, and its surround may be of any colour, or uneven."""
    if field := _search(image, _FAINTEST, LEAST_FIELD_DIAMETER):
        return field
    # Scanned film has a surround that only a higher threshold tells from the field. In a crop, such a
    # threshold finds the optic disc, so this field must nearly fill the frame.
    rows, columns = find_frame(image)
    framed = image[rows, columns]
    least = max(LEAST_FIELD_DIAMETER, _LEAST_FRAME_FILLED * min(framed.shape[:2]))
    field = _search(framed, _FAINTEST_ON_FILM, least)
    return field and replace(field, outline=field.outline + np.array([columns.start, rows.start]))


def _search(image: np.ndarray, thresholds: tuple[float, ...], least_diameter: float) -> Field | None:
    small, shrink = survey(image, _SURVEY_SIDE)
    for difference in _differences_from_surrounds(small):
        contrast = _median_of_three(_median_of_three(difference).T).T
        without_lettering = ndimage.grey_opening(contrast, _LETTERING_WIDTH)
        usual = np.quantile(contrast, _USUAL_CONTRAST_QUANTILE)
        for faintest in thresholds:
            field = _field_among(without_lettering > faintest * usual, contrast, least_diameter / shrink)
            if field is not None:
                return Field(field.diameter * shrink, field.outline * shrink, field.rim * shrink)
    return None


def _differences_from_surrounds(small: np.ndarray) -> Iterator[np.ndarray]:
    """How far each pixel is from the surround's colour, by one guess at that after another."""

    def difference_from(colour: np.ndarray) -> np.ndarray:
        return np.abs(small - colour[:, None, None]).max(0)

    side = max(1, min(small.shape[1:]) // _CORNER_DIVISOR)
    ends = np.r_[:side, -side:0]
    outer = difference_from(np.median(small[:, ends][:, :, ends], axis=(1, 2)))
    yield outer
    # A page, or the fill of a turned picture, can lie around the photograph's own surround.
    yield np.minimum(outer, difference_from(np.quantile(small[:, ::2, ::2], _DARKEST_QUANTILE, axis=(1, 2))))
    is_picture = outer > _FAINTEST[-1] * np.quantile(outer, _USUAL_CONTRAST_QUANTILE)
    points = np.argwhere(ndimage.minimum_filter(is_picture, _LETTERING_WIDTH))
    if len(points):
        farthest = np.argsort(((points - points.mean(0)) ** 2).sum(1))[-((2 * side) ** 2) :]
        yield np.minimum(outer, difference_from(np.median(small[:, *points[farthest].T], 1)))


def _median_of_three(values: np.ndarray) -> np.ndarray:
    """Down the columns. Once in each direction, it removes speckle far faster than a square median."""
    padded = np.pad(values, ((1, 1), (0, 0)), "edge")
    return values.clip(np.minimum(padded[:-2], padded[2:]), np.maximum(padded[:-2], padded[2:]))


def whole_frame(image: np.ndarray, diameter: float) -> Field:
    """The field of a crop that lies inside it."""
    height, width = image.shape[:2]
    if not max(height, width, LEAST_FIELD_DIAMETER) <= diameter <= _MOST_CROPPING * min(height, width):
        raise InputError(
            f"a field of {diameter:g} pixels does not suit a crop of {width}×{height}: its diameter must be "
            f"from the crop's longer side to {_MOST_CROPPING} times its shorter, "
            f"and at least {LEAST_FIELD_DIAMETER}"
        )
    return replace(Field.filling((slice(0, height), slice(0, width))), diameter=diameter)


def _field_among(lit: np.ndarray, contrast: np.ndarray, least_diameter: float) -> Field | None:
    pieces, count = ndimage.label(lit)
    if not count:
        return None
    depth = ndimage.distance_transform_cdt(np.pad(lit, 1))[1:-1, 1:-1]
    depths = np.zeros(count, depth.dtype)
    np.maximum.at(depths, pieces[lit] - 1, depth[lit])
    candidates = np.argsort(-depths)[:_MOST_CANDIDATES]
    thickest = [index + 1 for index in candidates if depths[index] > depths.max() / 2]
    rounds = (_round_field(pieces == number, contrast) for number in thickest)
    fields = [field for field in rounds if field and field.diameter >= least_diameter]
    if len(fields) > 1:
        raise InputError("it shows several fields of view. Crop it to one photograph")
    return fields[0] if fields else None


def _round_field(piece: np.ndarray, contrast: np.ndarray) -> Field | None:
    piece = ndimage.label(np.pad(~piece, 1, constant_values=True))[0][1:-1, 1:-1] != 1  # without its holes
    edge = piece & ~ndimage.binary_erosion(piece, border_value=1)
    ellipse = _find_ellipse(np.argwhere(edge).astype(float), max(piece.shape))
    if ellipse is None:
        return None
    distance = ellipse.distance(np.arange(piece.shape[0])[:, None], np.arange(piece.shape[1]))
    disc, radius = distance <= 0.5, float(ellipse.radius)
    if (piece & disc).sum() < max(
        _LEAST_SHARE_IN_DISC * piece.sum(), _LEAST_DISC_FILLED * disc.sum(), radius**2
    ):
        return None
    # Fading light has round contours too, but no step.
    within, beyond = (contrast[np.abs(distance - side * _STEP_DISTANCE * radius) < 1] for side in (-1, 1))
    if not beyond.size or np.quantile(within, _STEP_QUANTILE) < _LEAST_STEP * np.median(beyond):
        return None
    # The disc cuts off the camera's notch, and the hull restores dark parts of the field.
    field = piece & disc
    ends_of_rows = field & ~(np.roll(field, 1, 1) & np.roll(field, -1, 1))
    ends_of_rows[:, [0, -1]] = field[:, [0, -1]]
    inside, diameter = np.argwhere(ends_of_rows)[:, ::-1] + 0.5, 2 * radius + 1
    return Field(diameter, inside[ConvexHull(inside).vertices], RIM * diameter)


class _Ellipse(NamedTuple):
    """Upright, since a photograph may have been resized to another shape. Leading axes hold several."""

    centre: np.ndarray  # (..., 2)
    radii: np.ndarray  # (..., 2)

    @classmethod
    def through(cls, points: np.ndarray) -> "_Ellipse":
        """By least squares, from (..., points, 2)."""
        middle = points.mean(-2)
        offsets = points - middle[..., None, :]
        coefficients = np.linalg.pinv(np.concatenate([offsets**2, offsets], -1)).sum(-1)  # terms · these = 1
        squares, slopes = np.split(coefficients, 2, -1)
        squares = squares.clip(1e-12)  # other curves come out too large to be accepted
        centre = -slopes / (2 * squares)
        return cls(middle + centre, np.sqrt((1 + (squares * centre**2).sum(-1, keepdims=True)) / squares))

    @property
    def radius(self) -> np.ndarray:
        return np.sqrt(self.radii.prod(-1))

    def distance(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Negative inside."""
        down = (rows - self.centre[..., 0]) / self.radii[..., 0]
        across = (columns - self.centre[..., 1]) / self.radii[..., 1]
        return (np.sqrt(down**2 + across**2) - 1) * self.radius


def _find_ellipse(points: np.ndarray, frame: int) -> _Ellipse | None:
    """Of many through four of the points, the one that most others lie on, refined on those."""
    if len(points) < _LEAST_EDGE_POINTS:
        return None
    trials = _Ellipse.through(np.random.default_rng(0).choice(points, (_TRIALS, 4)))
    is_possible = trials.radii.max(1) <= np.minimum(frame, _MOST_ELONGATED * trials.radii.min(1))
    distances = trials.distance(points[:, :1], points[:, 1:])  # (points, trials)
    near = is_possible & (np.abs(distances) < np.maximum(1, _EDGE_TOLERANCE * trials.radius))
    best = points[near[:, near.sum(0).argmax()]]
    return _Ellipse.through(best) if len(best) >= _LEAST_SHARE_ON_ELLIPSE * len(points) else None
