"""Correcting a picture's scale by the width of the vessels that the model found in it."""

import numpy as np
from scipy import ndimage

from nnunetv2_swinmamba.inference.view import FieldView
from nnunetv2_swinmamba.models.manifest import Modality

MOST_LOOKS = 3  # the first, and those at a corrected scale
_LARGEST_DIAMETER, _SMALLEST_DIAMETER = 2560, 96  # in the model's pixels
_MOST_ENLARGEMENT = 4  # over the image's own size: it has no finer vessels to show
_LEAST_CHANGE = 1.15
# A round field fixes the scale unless the camera has a far wider angle, which makes the vessels this thin.
_THINNEST_IN_A_ROUND_FIELD = 0.55
# A mask's thickness follows the zoom only in part, since a closer look also finds finer vessels.
_RESPONSE = 0.75


def thickness_of(mask: np.ndarray) -> float:
    """About the mean calibre, weighted by area: four times the pixels' mean distance from the edge."""
    return (
        4 * (float(ndimage.distance_transform_cdt(mask, "taxicab")[mask].mean()) - 0.5) if mask.any() else 0
    )


def misfit(mask: np.ndarray, view: FieldView, modality: Modality) -> float | None:
    """The mask's thickness over the usual, if that is too far from 1. Too few vessels say nothing."""
    if mask.mean() < modality.least_density:
        return None
    ratio = thickness_of(mask) / modality.thickness
    fits = (
        ratio > _THINNEST_IN_A_ROUND_FIELD
        if view.field.is_round
        else 1 / modality.tolerance < ratio < modality.tolerance
    )
    return None if fits else ratio


def corrected(view: FieldView, ratio: float, modality: Modality) -> FieldView | None:
    """The view that would bring the ratio halfway into the tolerance, or None if the limits leave no room."""
    ratio *= modality.tolerance ** (-0.5 if ratio > 1 else 0.5)
    now = view.zoom * view.field.diameter
    largest = max(now, min(_LARGEST_DIAMETER, _MOST_ENLARGEMENT * view.field.diameter))
    wanted = float(np.clip(now * ratio ** (-1 / _RESPONSE), _SMALLEST_DIAMETER, largest))
    return (
        FieldView(view.field, view.shape, wanted) if max(wanted / now, now / wanted) > _LEAST_CHANGE else None
    )
