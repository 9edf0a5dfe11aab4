"""The diameter that a vessel would have without its narrowings."""

import numpy as np
from scipy.optimize import nnls

_UPPER_QUANTILE = 0.85  # so that a lesion may take most of the way
_HEALTHY = (0.88, 1.2)  # of the reference
_NEGLIGIBLE = 0.01  # a relative miss that weighs no more than a smaller one
_THINNEST = 1.0  # pixel; a steep taper would reach nothing within a junction at the way's end
_ROUNDS = 25
_STEP_PENALTY = 0.02  # for each point; where a taper fits as well as a step, it is a taper


def reference_of(distances: np.ndarray, diameters: np.ndarray, junctions: np.ndarray) -> np.ndarray:
    """An even taper that may also step down at each junction, but never widens again.

    It is laid along the wide parts of `diameters`, and then fitted to those that lie near it. NaN is left
    out. `junctions` are distances.
    """
    known = np.isfinite(diameters)
    values = diameters[known] / np.median(diameters[known])
    share = distances / distances[-1]
    is_beyond = distances[:, None] >= junctions
    # Either end may be the wider one.
    designs = [
        np.column_stack([np.ones_like(share), share, is_beyond]),
        np.column_stack([np.ones_like(share), 1 - share, ~is_beyond]),
    ]
    fits = [(design, _upper_fit(design[known], values)) for design in designs]
    design, weights = min(fits, key=lambda fit: _quantile_loss(values - fit[0][known] @ fit[1]).sum())
    for _ in range(_ROUNDS):
        fitted = design[known] @ weights
        is_healthy = (values > _HEALTHY[0] * fitted) & (values < _HEALTHY[1] * fitted)
        if is_healthy.any():
            weights = _fit(design[known], values, is_healthy.astype(float))
    return np.maximum(design @ weights * np.median(diameters[known]), _THINNEST)


def _quantile_loss(misses: np.ndarray) -> np.ndarray:
    return np.abs(misses) * np.where(misses > 0, _UPPER_QUANTILE, 1 - _UPPER_QUANTILE)


def _upper_fit(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Quantile regression, by reweighted least squares."""
    weights = _fit(design, values, np.ones_like(values))
    for _ in range(_ROUNDS):
        misses = values - design @ weights
        weights = _fit(design, values, _quantile_loss(np.sign(misses)) / np.maximum(abs(misses), _NEGLIGIBLE))
    return weights


def _fit(design: np.ndarray, values: np.ndarray, importance: np.ndarray) -> np.ndarray:
    roots = np.sqrt(importance / importance.sum())
    penalties = _STEP_PENALTY * np.eye(design.shape[1])[2:]
    return nnls(
        np.vstack([design * roots[:, None], penalties]), np.r_[values * roots, np.zeros(len(penalties))]
    )[0]
