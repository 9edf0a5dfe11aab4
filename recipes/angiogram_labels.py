"""Model-labelled whole coronary trees, from ARCADE's named segments and two teachers' answers."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric
from skimage.measure import label
from skimage.morphology import isotropic_dilation, skeletonize

VESSEL, IGNORED = 1, 2

# Lengths are in pixels of a frame that is 512 wide.
_SURE, _LIKELY, _POSSIBLE, _HINTED = 0.8, 0.5, 0.3, 0.04  # probabilities
_DOUBT_REACH = 60  # further from the tree, what only the fundus model sees is mostly bone or lung
_LABEL_SLACK = 3  # a teacher may draw a vessel this much wider
_BORDER = 22  # it holds the collimator's edge
_CATHETER_RADIUS = 8
_BELOW_THE_OSTIUM = 60
_OSTIUM_AT_THE_SIDE = 0.35  # of the width; from an ostium further in, arteries also run to the upper left
_VESSEL_DETOUR = 4  # the catheter is sought this many times as far, to avoid what looks like an artery
_WIDEST_VESSEL = 29
_EDGE_DEPTH, _EDGE_REACH = 0.45, 9  # an edge lies at this share of the greatest depth nearby
_UNLIT = 0.35  # of the frame's median grey


class Answers(NamedTuple):
    """Probabilities at the frame's size."""

    coronary: np.ndarray  # knows an artery from a rib, and misses fine branches
    fundus: np.ndarray  # finds every dark line


def whole_tree(
    image: np.ndarray, named: np.ndarray, right: np.ndarray, left: np.ndarray, answers: Answers
) -> np.ndarray:
    """VESSEL for the named segments and the branches that the teachers agree on; IGNORED in doubt.

    `right` and `left` are the first segments of those arteries, if they are labelled.
    """
    inside = _inside_the_collimator(image)
    catheter_side = _upper_left_of(left)
    catheter = _catheter(named, right | left, inside, answers)
    if not right.any() and catheter.any() and answers.coronary[skeletonize(catheter)].mean() > _LIKELY:
        catheter &= catheter_side  # an unnamed artery can also lead from the left ostium to the border
    agreed = (answers.coronary > _LIKELY) | ((answers.fundus > _SURE) & (answers.coronary > _HINTED))
    tree = _joined_to(named, agreed & ~catheter & ~catheter_side)
    distance = ndimage.distance_transform_edt(~tree)
    fine = (answers.fundus > _POSSIBLE) & (distance < _DOUBT_REACH) & inside & ~catheter_side
    doubtful = _joined_to(tree, fine & ~catheter) | (answers.coronary > _POSSIBLE)
    doubtful = ndimage.maximum_filter(doubtful & (distance > _LABEL_SLACK), 3) & ~catheter
    if not catheter_side[:, round(_OSTIUM_AT_THE_SIDE * image.shape[1]) :].any():
        doubtful &= ~catheter_side
    return np.where(_at_true_width(image, tree), VESSEL, IGNORED * doubtful).astype(np.uint8)


def _joined_to(seeds: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    pieces = label(seeds | candidates)
    return np.isin(pieces, pieces[seeds], kind="table")


def _inside_the_collimator(image: np.ndarray) -> np.ndarray:
    is_lit = ndimage.uniform_filter(image, 5) > _UNLIT * np.median(image)
    is_framed = _joined_to(np.pad(np.zeros_like(is_lit), 1, constant_values=True), np.pad(~is_lit, 1))
    return ~ndimage.maximum_filter(is_framed, 2 * _BORDER + 1)[1:-1, 1:-1]


def _upper_left_of(segments: np.ndarray) -> np.ndarray:
    """Where the catheter of a left artery comes from."""
    side = np.zeros_like(segments)
    if segments.any():
        column, row = np.argwhere(segments.T)[0]
        side[: row + _BELOW_THE_OSTIUM, : column + _CATHETER_RADIUS] = True
    return side


def _catheter(named: np.ndarray, ostium: np.ndarray, inside: np.ndarray, answers: Answers) -> np.ndarray:
    """The dark line from the first segment to the border that is least like an artery, if there is one."""
    path = np.zeros_like(named)
    if not (ostium & inside).any():
        return path
    darkness = np.maximum(*answers)
    is_open = (darkness > _POSSIBLE) & ~ndimage.maximum_filter(named & ~ostium, 2 * _CATHETER_RADIUS - 1)
    # Thin lines are twigs. Blurring makes them costly, and keeps the path in the middle.
    costs = (1 + _VESSEL_DETOUR * answers.coronary) / (ndimage.gaussian_filter(darkness, 3) + _HINTED) ** 4
    search = MCP_Geometric(np.where(is_open | ostium, costs, np.inf))
    totals = np.where(inside, np.inf, search.find_costs(np.argwhere(ostium & inside))[0])
    if not np.isfinite(totals.min()):
        return path
    path[tuple(np.transpose(search.traceback(np.unravel_index(totals.argmin(), totals.shape))))] = True
    return isotropic_dilation(path, _CATHETER_RADIUS)


def _at_true_width(image: np.ndarray, tree: np.ndarray) -> np.ndarray:
    """ARCADE's polygons are wider than the vessels, and so are a fundus model's answers."""
    depth = ndimage.black_tophat(ndimage.gaussian_filter(image.astype(np.float32), 1), _WIDEST_VESSEL)
    is_deep = depth >= _EDGE_DEPTH * ndimage.maximum_filter(depth * tree, _EDGE_REACH)
    core = ndimage.binary_erosion(tree, iterations=_LABEL_SLACK) | skeletonize(tree)
    kept = _joined_to(core, ndimage.binary_dilation(tree) & is_deep)
    return (ndimage.gaussian_filter(kept.astype(np.float32), 1) > 0.5) | core


def erased(image: np.ndarray, vessels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The frame as before the contrast arrives: the background filled in, with grain from elsewhere."""
    pixels, hole = image.astype(np.float32), isotropic_dilation(vessels, 4)
    filled = pixels
    for spread in (24, 8, 3):
        weight = ndimage.gaussian_filter((~hole).astype(np.float32), spread)
        near = ndimage.gaussian_filter(pixels * ~hole, spread)
        filled = (near + 0.02 * filled) / (weight + 0.02)
    grain = (pixels - ndimage.gaussian_filter(pixels, 2)) * ~hole
    filled += np.roll(grain, rng.integers(30, 90, 2), (0, 1))
    blend = ndimage.gaussian_filter(hole.astype(np.float32), 1.2)
    return (pixels + blend * (filled - pixels)).round().clip(0, 255).astype(np.uint8)
