"""The size at which a mask is thinned, pruned and smoothed.

Those steps count in pixels. So an eye is first brought to one size, whatever the camera's.
"""

import math

import numpy as np
from PIL import Image

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.vessels.regions import disc_of

_FIELD_DIAMETER = 1024  # pixels
_DISC_DIAMETER = 128  # in such a field of 45°
_ROUND = (0.7, 0.95)  # the share of its box that a circle fills, whole or cut at top and bottom
# What would be enlarged more, or to more pixels, is no photograph's field but a thumbnail or a chosen spot.
_MOST_ZOOM = 3
_MOST_PIXELS = 2**22
_MOST_STRETCH = 10  # one side of a pixel over the other


def usual_zoom(field: np.ndarray, disc: np.ndarray | None, stretch: np.ndarray) -> float:
    """By a round field, or else by the optic disc, or else 1. `stretch` squares the pixels first."""
    box = np.array([np.count_nonzero(field.any(axis)) for axis in (1, 0)])
    zoom = 1.0
    if _ROUND[0] < np.count_nonzero(field) / box.prod() < _ROUND[1]:
        zoom = _FIELD_DIAMETER / (box * stretch).max()
    elif disc is not None and (found := disc_of(disc)):
        zoom = _DISC_DIAMETER / (found.diameter * math.sqrt(stretch.prod()))
    return zoom if zoom <= min(_MOST_ZOOM, max(1, math.sqrt(_MOST_PIXELS / field.size))) else 1


def shares_of(mask: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """The mask with so many rows and columns for each of its own: how much of each new pixel it covers."""
    if stretch.max() > _MOST_STRETCH * stretch.min():
        raise InputError(f"its pixels are over {_MOST_STRETCH} times as long as wide. Give --pixel-size")
    height, width = np.rint(mask.shape * stretch).astype(int).clip(1)
    if (height, width) == mask.shape:
        return mask
    resized = Image.fromarray(mask * np.uint8(255)).resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized) / np.float32(255)
