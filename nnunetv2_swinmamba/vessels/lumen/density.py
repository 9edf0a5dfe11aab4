"""A vessel's diameter from how much light it absorbs, which still shows where its edges no longer do."""

import numpy as np
from scipy import ndimage

from nnunetv2_swinmamba.vessels.lumen.course import Course, normals_of

# In pixels.
_BLUR = 1.0  # the standard deviation of a usual device's
_BESIDE = 3 * _BLUR  # beyond a wall, where the vessel's shadow has ended
_FLANK = 5
_RAY_STEP = 0.5
_LEAST_HEALTHY = 10

_MOST_DRIFT = 2  # of the contrast along the way, as a factor
_CALIBRATION_SPREAD = 3  # reference diameters along the vessel
_HEALTHY = 0.85  # of the reference
_LEAST_SIGNAL_TO_NOISE = 2


def absorbing_squares(
    grey: np.ndarray, mask: np.ndarray, course: Course, reference: np.ndarray
) -> np.ndarray:
    """The squared diameters of round tubes that would absorb as much, gauged on the healthy stretches nearby.

    Noise can make one negative. They are NaN in junctions, beside another vessel of `mask`, and everywhere
    unless the vessel is evenly darker than its surroundings.
    """
    widths = np.where(course.is_clear, course.widths, reference)
    reach = widths.max() / 2 + _BESIDE + _FLANK
    across = np.arange(-reach, reach, _RAY_STEP)
    rays = course.points.T[..., None] + normals_of(course.points).T[..., None] * across
    logarithms = ndimage.map_coordinates(np.log1p(grey, dtype=np.float32), rays, order=1, mode="nearest")
    beyond = np.abs(across) - widths[:, None] / 2 - _BESIDE
    flanks = (beyond > 0) & (beyond < _FLANK)
    background = np.mean([np.mean(logarithms, 1, where=flanks & (side * across > 0)) for side in (1, -1)], 0)
    areas = np.sum(background[:, None] - logarithms, 1, where=beyond <= 0)
    is_alone = course.is_clear & ~np.any(ndimage.map_coordinates(mask, rays, order=0), 1, where=flanks)

    unknown = np.full(len(areas), np.nan)
    (healthy,) = np.nonzero(is_alone & (widths > _HEALTHY * reference))
    if len(healthy) < _LEAST_HEALTHY:
        return unknown
    densities = areas[healthy] / widths[healthy] ** 2
    usual = np.median(densities)
    if usual <= _LEAST_SIGNAL_TO_NOISE * np.median(np.abs(densities - usual)):
        return unknown
    gaps = np.arange(len(areas))[:, None] - healthy
    nearness = 1 / (1 + (gaps / (_CALIBRATION_SPREAD * reference[:, None])) ** 4)
    gauge = nearness @ densities.clip(usual / _MOST_DRIFT, usual * _MOST_DRIFT) / nearness.sum(1)
    return np.where(is_alone, areas / gauge, unknown)
