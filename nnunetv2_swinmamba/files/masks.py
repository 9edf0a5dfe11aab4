"""Reading a mask: which pixels are marked, and whether there are further classes."""

import os
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from nnunetv2_swinmamba.errors import InputError, NotAMaskError
from nnunetv2_swinmamba.files.alignment import aligned
from nnunetv2_swinmamba.files.formats import open_frames
from nnunetv2_swinmamba.files.formats.pillow import pixels_of
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.images import Picture, canonical_image, split_alpha, to_display

# Which side is vessel.
_MOST_VESSEL = 0.5  # share of the image; a mask with more bright than this is not bright on dark
_MOST_INK = 0.25  # and it is dark on white only with less dark than this
_LEAST_WHITE_CORNERS = 3  # a field of view is mostly bright too, but its corners are dark

# Coloured masks, in 8-bit values.
_DARKEST_COLOUR_PAINT = 64  # a colour that is brighter than this in some channel is not a black ground
_WHITE_PAPER = 240
_SAME_HUE = 0.8  # cosine: soft edges and JPEG noise turn a hue by less than 35 degrees
_MOST_STRAY_HUES = 0.02  # share of the painted pixels
_COLOUR_SAMPLES = 200_000  # sorting all of a large picture's colours is slow

# Soft edges against further classes. Brightness runs from 0 to 1 over the mask's own range.
_FEW_LEVELS = 8  # more than this come from resizing or JPEG, not from a list of classes
_STRAY_PIXELS = 8  # a value this rare is a slip of the brush
_JPEG_NOISE = 0.1  # how far it takes black and white
_LEAST_SHARE_ON_SLOPES = 0.25  # of a level that is only a soft edge
_GREY = (0.2, 0.8)
_PLATEAU_SIDE = 5
_PLATEAU_RANGE = 0.08
_MOST_PLATEAU = 0.1  # share of the grey pixels
_MOST_GREY = 0.4  # share of the image


def read_mask(path: Path) -> np.ndarray:
    """Read a mask of vessel and background, however it was saved.

    Returns:
        bool (H, W), true for vessel.

    Raises:
        NotAMaskError: It has several classes, or is a photograph.
        InputError: It cannot be read, or does not show which side is vessel.
    """
    with open_frames(path) as frames:
        return mask_in(frames.only())


def as_mask(picture: Picture) -> np.ndarray:
    """`read_mask` for an array or an open Pillow image too."""
    if isinstance(picture, str | os.PathLike):
        return read_mask(Path(picture))
    frame = pixels_of(picture) if isinstance(picture, Image.Image) else np.asarray(picture)
    return frame if frame.dtype == bool and frame.ndim == 2 and frame.size else mask_in(frame)


def mask_in(frame: np.ndarray, is_ours: bool = False) -> np.ndarray:
    """The vessels in one frame. In a mask that `swinmamba predict` wrote, so is every stroke added since."""
    if is_ours:
        return _all_but_black(frame)
    bright, is_explicit = _marks(frame)
    share = bright.mean()
    if share <= _MOST_VESSEL or is_explicit:
        return bright
    if 0 < 1 - share < _MOST_INK and _bright_corners(bright) >= _LEAST_WHITE_CORNERS:
        return ~bright
    raise InputError(
        f"is {share:.0%} bright, so it may show dense vessels, dark vessels on white, or a field of "
        "view. If it shows vessels, save it with 1 for vessel and 0 for background"
    )


def _all_but_black(frame: np.ndarray) -> np.ndarray:
    values, alpha = split_alpha(frame)
    strength = values.max(axis=2) if values.ndim == 3 else values
    if alpha is not None and alpha.any():  # an eraser leaves the colour, and makes it transparent
        strength = strength * (alpha / alpha.max())
    marked = strength > 0
    levels = np.unique(strength[marked])
    if len(levels) <= _FEW_LEVELS:
        return marked
    return strength >= levels[-1] / 2  # soft edges, from a brush or from JPEG


def read_field_of_view(path: Path, onto: Geometry | None = None) -> np.ndarray:
    """bool (H, W), true for the bright part of a mask, which is the part to score, on the grid `onto`."""
    with open_frames(path) as frames:
        bright, is_explicit = _marks(frames.only())
        if not bright.any():
            raise InputError("the field of view is empty; bright marks what is scored")
        centre = bright[bright.shape[0] // 2, bright.shape[1] // 2]
        if not is_explicit and not centre and _bright_corners(bright) >= _LEAST_WHITE_CORNERS:
            raise InputError("the field of view is dark on white; bright marks what is scored")
        return next(aligned(iter([bright]), frames.geometry, onto)) if onto else bright


def _bright_corners(bright: np.ndarray) -> int:
    return int(bright[[0, 0, -1, -1], [0, -1, 0, -1]].sum())


def _marks(frame: np.ndarray) -> tuple[np.ndarray, bool]:
    """The bright pixels, and whether they are explicit: class numbers or strokes cannot mean the opposite."""
    values, alpha = split_alpha(frame)
    if alpha is not None and _is_painted_layer(values, alpha):
        return _brighter_half(alpha), True
    if values.ndim == 3:
        values = _paint_strength(to_display(canonical_image(values)))
    return _brighter_half(values), values.dtype.kind in "iu" and values.max() == 1


def _is_painted_layer(values: np.ndarray, alpha: np.ndarray) -> bool:
    """Strokes of one colour, even black, on a transparent ground; or that ground alone."""
    if not alpha.any():  # some programs also write a zero alpha under an opaque picture
        return bool(np.all(values == values[0, 0]))
    painted = alpha > alpha.max() / 2
    return bool(painted.mean() < _MOST_VESSEL and np.all(values[painted] == values[painted][0]))


def _paint_strength(colours: np.ndarray) -> np.ndarray:
    """How far each pixel of a coloured mask is from the ground: the darkest colour, or white paper."""
    pixels = colours.reshape(-1, 3)
    ground = pixels[pixels.sum(axis=1, dtype=np.uint16).argmin()]
    if ground.max() > _DARKEST_COLOUR_PAINT and np.median(pixels.min(axis=1)) > _WHITE_PAPER:
        ground = np.full(3, 255)
    paint = np.abs(pixels - ground.astype(np.int16))
    strength = paint.max(axis=1)
    painted = strength > strength.max() / 2
    if painted.any():
        hues = paint[painted] / np.linalg.norm(paint[painted], axis=1, keepdims=True)
        usual_hue = _commonest(hues.round(1))[0]
        if np.mean(hues @ usual_hue < _SAME_HUE) > _MOST_STRAY_HUES:
            raise _several_classes([tuple(colour) for colour in _commonest(pixels).tolist()])
    return strength.reshape(colours.shape[:2])


def _brighter_half(values: np.ndarray) -> np.ndarray:
    low, high = values.min(), values.max()
    if low == high:
        return np.full(values.shape, high == 1 or high > 255 / 2)
    has_levels_between = ((values != low) & (values != high)).any()
    if has_levels_between and _has_strokes_of_one(values):
        raise NotAMaskError(
            "is a mask of 0 and 255 with strokes of the value 1, which label editors paint by default. "
            "If they are vessel, paint them with 255"
        )
    if has_levels_between and _has_further_class(values):
        raise _several_classes(sorted(_commonest(values.ravel()).tolist()))
    return values >= (float(low) + float(high)) / 2


def _has_strokes_of_one(values: np.ndarray) -> bool:
    return int(np.count_nonzero(values == 1)) > _STRAY_PIXELS and np.unique(values).tolist() == [0, 1, 255]


def _has_further_class(values: np.ndarray) -> bool:
    levels = np.unique(values)
    low = float(levels[0])
    span = float(levels[-1]) - low
    if span <= 2 * _FEW_LEVELS and np.all(levels == np.rint(levels)):
        return True  # class numbers: there is no room for soft edges
    brightness = (values.astype(np.float32) - low) / span
    if len(levels) > _FEW_LEVELS:
        return _has_plateau_or_is_photograph(brightness)
    between = levels[1:-1]
    level_brightness = (between - low) / span
    if level_brightness[-1] > 1 - _JPEG_NOISE:  # the noise lies at both ends; the 1 of 0, 1, 255 does not
        between = between[(level_brightness > _JPEG_NOISE) & (level_brightness < 1 - _JPEG_NOISE)]
    # A soft edge lies between darker and brighter pixels. A class, however thin, mostly does not.
    darkest_near = ndimage.minimum_filter(brightness, 3)
    brightest_near = ndimage.maximum_filter(brightness, 3)
    on_slope = (darkest_near < brightness) & (brightness < brightest_near)
    slopes = (on_slope[values == level] for level in between)
    return any(slope.size > _STRAY_PIXELS and slope.mean() < _LEAST_SHARE_ON_SLOPES for slope in slopes)


def _has_plateau_or_is_photograph(brightness: np.ndarray) -> bool:
    """Among many levels, a class shows as a plateau, and a photograph as grey nearly everywhere."""
    grey = (brightness > _GREY[0]) & (brightness < _GREY[1])
    plateau = grey & (ndimage.morphological_gradient(brightness, _PLATEAU_SIDE) < _PLATEAU_RANGE)
    return bool(plateau.sum() > max(_STRAY_PIXELS, _MOST_PLATEAU * grey.sum()) or grey.mean() > _MOST_GREY)


def _commonest(samples: np.ndarray) -> np.ndarray:
    if samples.ndim > 1:
        some = samples[:: 1 + len(samples) // _COLOUR_SAMPLES]
        distinct, counts = np.unique(some, axis=0, return_counts=True)
    else:
        distinct, counts = np.unique(samples, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:_FEW_LEVELS]]


def _several_classes(values: list[object]) -> NotAMaskError:
    return NotAMaskError(
        f"is not a mask of vessel and background: its commonest values are {', '.join(map(str, values))}. "
        "If these are classes, name them with --classes"
    )
