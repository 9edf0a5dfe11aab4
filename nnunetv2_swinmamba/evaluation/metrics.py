"""Overlap and topology of one vessel mask against its reference."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.morphology import disk, skeletonize

from nnunetv2_swinmamba.errors import InputError

BETTI_TILE_SIZE = 64
REACH_DISTANCE = 2  # pixels
_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


@dataclass(frozen=True)
class Metric:
    label: str
    decimals: int
    higher_is_better: bool

    def format(self, value: float, *, signed: bool = False) -> str:
        return f"{value:{'+' if signed else ''}.{self.decimals}f}"


METRICS = {
    "dice": Metric("Dice", 4, higher_is_better=True),
    "cldice": Metric("clDice", 4, higher_is_better=True),
    "reach": Metric("Reach", 4, higher_is_better=True),
    "sensitivity": Metric("Sensitivity", 4, higher_is_better=True),
    "precision": Metric("Precision", 4, higher_is_better=True),
    "specificity": Metric("Specificity", 4, higher_is_better=True),
    "betti0_error": Metric("Betti-0 error", 2, higher_is_better=False),
    "betti1_error": Metric("Betti-1 error", 2, higher_is_better=False),
    "tiled_betti0_error": Metric("Tiled Betti-0", 3, higher_is_better=False),
    "tiled_betti1_error": Metric("Tiled Betti-1", 3, higher_is_better=False),
}


def score_masks(
    prediction: np.ndarray, reference: np.ndarray, field_of_view: np.ndarray | None = None
) -> dict[str, float]:
    """Score one mask against its reference.

    Args:
        prediction: (H, W), where non-zero is vessel.
        reference: The ground truth, of the same shape.
        field_of_view: If given, only its non-zero pixels are scored.

    Returns:
        Every score in METRICS, by its key.

    Example:
        >>> score_masks(segmenter(image), label)["cldice"]
    """
    inside = np.ones(reference.shape, bool) if field_of_view is None else field_of_view.astype(bool)
    if reference.ndim != 2 or not prediction.shape == reference.shape == inside.shape:
        shapes = [mask.shape for mask in (prediction, reference, field_of_view) if mask is not None]
        raise InputError(f"Masks must be 2D and of one size, but have the shapes {shapes}.")
    if not inside.any():
        raise InputError("The field of view is empty.")
    prediction, reference = np.logical_and(prediction, inside), np.logical_and(reference, inside)
    whole = _betti_errors(prediction, reference)
    tiled = np.mean([_betti_errors(prediction[tile], reference[tile]) for tile in _tiles(inside)], axis=0)
    line = skeletonize(reference)
    found = np.count_nonzero(prediction & reference)
    predicted, vessel = np.count_nonzero(prediction), np.count_nonzero(reference)
    background = np.count_nonzero(inside) - vessel
    return {
        "dice": _dice(prediction, reference),
        "cldice": _centreline_dice(prediction, reference, line),
        "reach": _reach(prediction, line) if vessel else float(not predicted),
        "sensitivity": float(found / vessel if vessel else not predicted),
        "precision": float(found / predicted if predicted else not vessel),
        "specificity": float(1 - (predicted - found) / background if background else 1),
        "betti0_error": float(whole[0]),
        "betti1_error": float(whole[1]),
        "tiled_betti0_error": float(tiled[0]),
        "tiled_betti1_error": float(tiled[1]),
    }


def _dice(prediction: np.ndarray, reference: np.ndarray) -> float:
    total = prediction.sum() + reference.sum()
    return float(2 * (prediction & reference).sum() / total) if total else 1.0


def _centreline_dice(prediction: np.ndarray, reference: np.ndarray, reference_line: np.ndarray) -> float:
    if not (prediction & reference).any():
        return _dice(prediction, reference)
    precision = reference[skeletonize(prediction)].mean()
    sensitivity = prediction[reference_line].mean()
    return float(2 * precision * sensitivity / (precision + sensitivity)) if precision + sensitivity else 0.0


def _reach(prediction: np.ndarray, line: np.ndarray) -> float:
    """The share of the reference's centre line that the prediction follows without a break, tree by tree."""
    rows, columns = np.nonzero(line)
    padded = np.pad(prediction, REACH_DISTANCE)
    near = [padded[rows + down, columns + right] for down, right in np.argwhere(disk(REACH_DISTANCE))]
    kept = np.zeros_like(line)
    kept[line] = np.any(near, 0)
    trees, stretches = (ndimage.label(pixels, _EIGHT_NEIGHBOURS)[0][kept] for pixels in (line, kept))
    longest = np.zeros(trees.max(initial=0) + 1, int)
    np.maximum.at(longest, trees, np.bincount(stretches)[stretches])
    return float(longest.sum() / len(rows))


def _betti_errors(prediction: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return np.abs(np.subtract(_betti_numbers(prediction), _betti_numbers(reference)))


def _betti_numbers(mask: np.ndarray) -> tuple[int, int]:
    """Pieces and holes. Vessel is 8-connected, so background has to be 4-connected."""
    _, pieces = ndimage.label(mask, _EIGHT_NEIGHBOURS)
    _, backgrounds = ndimage.label(~np.pad(mask, 1))
    return pieces, backgrounds - 1  # the padding joins all open background into one


def _tiles(inside: np.ndarray) -> list[tuple[slice, slice]]:
    """The tiles that reach into the field of view; the others would only dilute the mean."""
    height, width = inside.shape
    grid = (
        np.s_[top : top + BETTI_TILE_SIZE, left : left + BETTI_TILE_SIZE]
        for top in range(0, height, BETTI_TILE_SIZE)
        for left in range(0, width, BETTI_TILE_SIZE)
    )
    return [tile for tile in grid if inside[tile].any()]
