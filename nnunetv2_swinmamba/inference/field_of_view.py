"""Finding the round field of a fundus photograph."""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial import ConvexHull

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.models.manifest import LEAST_FIELD_DIAMETER

RIM = 0.005  # of the diameter: this much of the field's edge is never marked
_SURVEY_SIDE = 640  # the field is found on a copy no larger than this; sizes below are in its pixels
_MOST_CROPPING = 50  # a field's diameter over the shorter side of a crop from it

# Telling the field from its surround.
_CORNER_DIVISOR = 50  # a corner, which shows the surround, is the shorter side over this
_DARKEST_QUANTILE = 0.02
_USUAL_CONTRAST_QUANTILE = 0.9
_FAINTEST = (0.1, 0.03)  # the field's darkest part as a share of its usual contrast, tried in turn
_SPECKLE_WIDTH, _LETTERING_WIDTH = 3, 5
_MOST_CANDIDATES = 4

# Accepting a lit piece as a round field.
_LEAST_SHARE_IN_DISC, _LEAST_DISC_FILLED = 0.9, 0.6
_STEP_DISTANCE = 0.03  # of the radius: the contrast is compared this far within and beyond the edge
_STEP_QUANTILE, _LEAST_STEP = 0.75, 2

# Fitting an ellipse to its edge.
_TRIALS = 500
_MOST_ELONGATED = 1.8
_EDGE_TOLERANCE = 0.008  # of the radius
_LEAST_EDGE_POINTS, _LEAST_SHARE_ON_ELLIPSE = 20, 1 / 3


@dataclass(frozen=True)
class Field:
    diameter: float
    outline: np.ndarray  # (points, 2): x and y of a convex polygon, with pixel centres at halves
    rim: float  # pixels


def find_field(image: np.ndarray) -> Field:
    """The field may be cut off by the frame or by bars, and its surround may have any one colour."""
    shrink = math.ceil(max(image.shape[:2]) / _SURVEY_SIDE)
    planes = (Image.fromarray(plane).convert("F").reduce(shrink) for plane in planes_of(image))
    small = np.stack([np.asarray(plane) for plane in planes])
    side = max(1, min(small.shape[1:]) // _CORNER_DIVISOR)
    ends = np.r_[:side, -side:0]
    corners = np.median(small[:, ends][:, :, ends], axis=(1, 2))
    # A figure can have a white margin around the photograph's own dark surround.
    darkest = np.quantile(small, _DARKEST_QUANTILE, axis=(1, 2))
    for faintest, surrounds in product(_FAINTEST, ([corners], [corners, darkest])):
        field = _field_against(small, surrounds, faintest)
        if field is not None and field.diameter * shrink >= LEAST_FIELD_DIAMETER:
            return Field(field.diameter * shrink, field.outline * shrink, field.rim * shrink)
    raise InputError(
        f"no round field of view of at least {LEAST_FIELD_DIAMETER} pixels was found, so the scale is "
        "unknown. For a crop of a fundus photograph, give the whole field's diameter in pixels with "
        "--field-diameter"
    )


def whole_frame(image: np.ndarray, diameter: float) -> Field:
    """The field of a crop that lies inside it."""
    height, width = image.shape[:2]
    if not max(height, width, LEAST_FIELD_DIAMETER) <= diameter <= _MOST_CROPPING * min(height, width):
        raise InputError(
            f"a field of {diameter:g} pixels does not suit a crop of {width}×{height}: its diameter must be "
            f"from the crop's longer side to {_MOST_CROPPING} times its shorter, "
            f"and at least {LEAST_FIELD_DIAMETER}"
        )
    return Field(diameter, np.array([[0, 0], [width, 0], [width, height], [0, height]], float), 0)


def planes_of(image: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.atleast_3d(image), -1, 0)


def _field_against(image: np.ndarray, surrounds: list[np.ndarray], faintest: float) -> Field | None:
    difference = np.min([np.abs(image - surround[:, None, None]).max(0) for surround in surrounds], 0)
    contrast = ndimage.median_filter(difference, _SPECKLE_WIDTH)
    without_lettering = ndimage.grey_opening(contrast, _LETTERING_WIDTH)
    lit = without_lettering > faintest * np.quantile(contrast, _USUAL_CONTRAST_QUANTILE)
    pieces, count = ndimage.label(lit)
    if not count:
        return None
    depth = ndimage.distance_transform_edt(np.pad(lit, 1))[1:-1, 1:-1]
    depths = np.zeros(count)
    np.maximum.at(depths, pieces[lit] - 1, depth[lit])
    candidates = np.argsort(-depths)[:_MOST_CANDIDATES]
    thickest = [index + 1 for index in candidates if depths[index] > depths.max() / 2]
    fields = [field for number in thickest if (field := _round_field(pieces == number, contrast))]
    if len(fields) > 1:
        raise InputError("it shows several fields of view. Crop it to one photograph")
    return fields[0] if fields else None


def _round_field(piece: np.ndarray, contrast: np.ndarray) -> Field | None:
    piece = ndimage.binary_fill_holes(piece)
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
