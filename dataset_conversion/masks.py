"""Reading a vessel mask, and telling soft edges from further classes."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from dataset_conversion.decoding import only_frame, open_frames
from dataset_conversion.errors import InputError
from dataset_conversion.images import canonical_image, split_alpha, to_display

_FEW_LEVELS = 8  # more than this come from resizing or JPEG, not from a list of classes
_STRAY_PIXELS = 8  # a value this rare is a slip of the brush


def read_mask(path: Path) -> np.ndarray:
    """Return bool (H, W), true for vessel: the brighter half of the mask's range."""
    with open_frames(path) as frames:
        values, alpha = split_alpha(only_frame(frames))
        if alpha is not None and _is_painted_layer(values, alpha):
            values = alpha
        elif values.ndim == 3:
            values = _paint_strength(to_display(canonical_image(values)))
        return _binarise(values)


def _is_painted_layer(values: np.ndarray, alpha: np.ndarray) -> bool:
    """Strokes of one colour, even black, on a transparent ground."""
    painted = alpha > alpha.max() / 2
    return bool(0 < painted.mean() < 0.5 and np.all(values[painted] == values[painted][0]))


def _paint_strength(colours: np.ndarray) -> np.ndarray:
    """How far each pixel of a coloured mask is from the ground: the darkest colour, or white paper."""
    pixels = colours.reshape(-1, 3)
    ground = pixels[pixels.sum(axis=1, dtype=np.uint16).argmin()]
    if ground.max() > 64 and np.median(pixels.min(axis=1)) > 240:
        ground = np.full(3, 255)
    paint = np.abs(pixels - ground.astype(np.int16))
    strength = paint.max(axis=1)
    painted = strength > strength.max() / 2
    if painted.any():
        hues = paint[painted] / np.linalg.norm(paint[painted], axis=1, keepdims=True)
        # Soft edges and JPEG noise turn a hue by less than 35 degrees, or in few pixels.
        if np.mean(hues @ _commonest(hues.round(1))[0] < 0.8) > 0.02:
            raise _several_classes([tuple(colour) for colour in _commonest(pixels).tolist()])
    return strength.reshape(colours.shape[:2])


def _binarise(values: np.ndarray) -> np.ndarray:
    levels = np.unique(values)
    low, high = float(levels[0]), float(levels[-1])
    if low == high:
        return np.full(values.shape, high == 1 or high > 127)
    if len(levels) > 2 and _has_further_class(values, levels):
        raise _several_classes(sorted(_commonest(values.ravel()).tolist()))
    return values >= (low + high) / 2


def _has_further_class(values: np.ndarray, levels: np.ndarray) -> bool:
    low, span = float(levels[0]), float(levels[-1]) - float(levels[0])
    if span <= 2 * _FEW_LEVELS and np.all(levels == np.rint(levels)):
        return True  # class numbers: there is no room for soft edges
    scaled = (values.astype(np.float32) - low) / span
    if len(levels) <= _FEW_LEVELS:
        # A soft edge lies between darker and brighter pixels. A class, however thin, mostly does not.
        on_slope = (ndimage.minimum_filter(scaled, 3) < scaled) & (scaled < ndimage.maximum_filter(scaled, 3))
        between = levels[1:-1]
        if between[-1] > low + 0.9 * span:  # faint JPEG noise lies at both ends; the 1 of 0, 1, 255 does not
            between = between[np.abs((between - low) / span - 0.5) < 0.4]
        slopes = (on_slope[values == level] for level in between)
        return any(slope.size > _STRAY_PIXELS and slope.mean() < 0.25 for slope in slopes)
    # Among many levels, a class shows as a plateau, and a photograph as grey nearly everywhere.
    grey = (scaled > 0.2) & (scaled < 0.8)
    plateau = grey & (ndimage.morphological_gradient(scaled, 5) < 0.08)
    return bool(plateau.sum() > max(_STRAY_PIXELS, 0.1 * grey.sum()) or grey.mean() > 0.4)


def _commonest(samples: np.ndarray) -> np.ndarray:
    if samples.ndim > 1:  # sorting rows is slow
        distinct, counts = np.unique(samples[:: 1 + len(samples) // 200_000], axis=0, return_counts=True)
    else:
        distinct, counts = np.unique(samples, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:_FEW_LEVELS]]


def _several_classes(values: list[object]) -> InputError:
    return InputError(
        f"is not a mask of vessel and background: its commonest values are {', '.join(map(str, values))}. "
        "If these are classes, save a mask of the vessels alone"
    )
