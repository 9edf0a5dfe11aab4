"""Model-labelled whole coronary trees, from ARCADE's named segments and a model's answer."""

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric
from skimage.measure import label, regionprops
from skimage.morphology import isotropic_dilation, skeletonize

IGNORED = 2

# Lengths are in pixels of a frame that is 384 wide.
_FOUND, _SURE = 0.65, 0.9  # an added branch has the first probability everywhere, and the second somewhere
_LABEL_SLACK = 2  # the teacher may draw a labelled vessel this much wider
_LEAST_BRANCH = 10
_BORDER, _THINNEST_CATHETER, _MOST_CATHETER_TIPS = 14, 3.5, 4
_COLLIMATOR = 36  # this near the border, what is in doubt is mostly its edge, or the catheter
_WIDEST_VESSEL = 21
_CATHETER_DEPTH, _CATHETER_RADIUS, _CATHETER_BORDER = (
    0.3,
    5,
    28,
)  # the depth is a share of the named segments'
_BELOW_THE_OSTIUM = 45
_EDGE_DEPTH, _EDGE_REACH = 0.5, 7  # an edge lies at this share of the greatest depth nearby


def first_labels(named: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """1 for the named segments and the fundus model's branches that grow out of them; IGNORED in doubt."""
    labels, beside = named.astype(np.uint8), isotropic_dilation(named, _LABEL_SLACK)
    touching = isotropic_dilation(beside, 1.5)
    near_border = ~_interior(named.shape, _BORDER)
    found, branches = probabilities > _FOUND, np.zeros_like(named)
    for piece in regionprops(label(found & ~beside)):
        pixels, line = tuple(piece.coords.T), skeletonize(piece.image)
        # What does not grow out of a label is mostly bone.
        if not touching[pixels].any() or line.sum() < _LEAST_BRANCH or probabilities[pixels].max() < _SURE:
            continue
        if not near_border[pixels].any():
            branches[pixels] = True
            continue
        # The catheter comes in from the border and has no branches. What else gets there may be either.
        tips = line & (ndimage.convolve(line.astype(int), np.ones((3, 3), int), mode="constant") == 2)
        if tips.sum() > _MOST_CATHETER_TIPS or piece.area / line.sum() < _THINNEST_CATHETER:
            labels[pixels] = IGNORED
    labels[(labels == IGNORED) & ~_interior(named.shape, _COLLIMATOR)] = 0
    labels[found & isotropic_dilation(branches, _LABEL_SLACK + 1)] = 1
    return labels


def _interior(shape: tuple[int, ...], margin: int) -> np.ndarray:
    return np.pad(np.ones(np.subtract(shape, 2 * margin), bool), margin)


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


def second_labels(
    image: np.ndarray, named: np.ndarray, right: np.ndarray, left: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """The named segments and the first coronary model's branches, without the catheter, at their true width.

    `right` and `left` are the first segments of those arteries, if they are labelled.
    """
    smooth = ndimage.gaussian_filter(image.astype(np.float32), 0.8)
    depth = ndimage.black_tophat(smooth, _WIDEST_VESSEL)
    catheter = _catheter(depth, named, right)
    if left.any():  # here the darkest way is often an artery, but the catheter comes from the upper left
        column, row = np.argwhere(left.T)[0]
        catheter[: row + _BELOW_THE_OSTIUM, : column + _CATHETER_RADIUS] = True
    pieces = label(named | ((probabilities > 0.5) & ~catheter))
    tree = np.isin(pieces, pieces[named]) & (pieces > 0)
    # ARCADE's polygons are wider than the vessels, and so are a fundus model's answers.
    is_deep = depth >= _EDGE_DEPTH * ndimage.maximum_filter(depth * tree, _EDGE_REACH)
    core = ndimage.binary_erosion(tree, iterations=2) | skeletonize(tree)
    pieces = label(core | (tree & is_deep), connectivity=1)
    return np.isin(pieces, pieces[core]) & (pieces > 0)


def _catheter(depth: np.ndarray, named: np.ndarray, ostium: np.ndarray) -> np.ndarray:
    """The darkest way from the first segment to the border, if there is one that never fades."""
    path = np.zeros_like(named)
    if not ostium.any():
        return path
    is_dark = depth > _CATHETER_DEPTH * np.median(depth[skeletonize(named)])
    costs = np.where(
        (is_dark & ~isotropic_dilation(named & ~ostium, _CATHETER_RADIUS)) | ostium,
        1 / (depth + 1) ** 2,
        np.inf,
    )
    search = MCP_Geometric(costs)
    totals = np.where(
        _interior(named.shape, _CATHETER_BORDER), np.inf, search.find_costs(np.argwhere(ostium))[0]
    )
    if np.isfinite(totals.min()):
        path[tuple(np.transpose(search.traceback(np.unravel_index(totals.argmin(), totals.shape))))] = True
    return isotropic_dilation(path, _CATHETER_RADIUS) if path.any() else path


def subtracted(image: np.ndarray, vessels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The frame as digital subtraction shows it: the vessels and the noise, on a flat grey."""
    background = ndimage.gaussian_filter(erased(image, vessels, rng).astype(np.float32), 2.5)
    return (150 + 2 * (image - background)).round().clip(0, 255).astype(np.uint8)
