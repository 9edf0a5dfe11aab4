"""From the answers of a model's further networks to the anatomy of a picture."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from nnunetv2_swinmamba.inference.painting import paint
from nnunetv2_swinmamba.inference.view import FieldView
from nnunetv2_swinmamba.vessels.anatomy import Anatomy, Layer
from nnunetv2_swinmamba.vessels.graph import vessel_graph

# In the networks' pixels. A usual disc has about 1800, a fovea's mark 600, and a small zone 150.
_LEAST_DISC, _LEAST_FOVEA, _LEAST_ZONE = 400, 100, 40
_DISC_SMOOTHING = 2.5  # against spurs along the vessels that leave it
_FOVEA_DISTANCE = (1.5, 4)  # in disc diameters from its centre; usually 2.5
_LEAST_PEAK = 0.8  # probability
_MOST_RIVALRY = 0.6  # a second piece that weighs more than this share of the first leaves the place open


def anatomy_from(
    answers: Mapping[Layer, np.ndarray],
    view: FieldView,
    seen_vessels: np.ndarray,
    mask: np.ndarray,
    gradable: np.ndarray | None,
) -> Anatomy:
    """The anatomy, at the image's size.

    Args:
        answers: Each layer's probabilities, (classes, h, w), over the model's picture at any scale.
        view: How that picture lies in the image.
        seen_vessels: The vessel mask in that picture.
        mask: The vessel mask in the image.
        gradable: bool, over the model's picture at any scale.
    """
    artery_vein = disc = fovea = zone = None
    if "artery_vein" in answers:
        artery, vein = answers["artery_vein"]
        classes = paint(vessel_graph(seen_vessels), np.divide(artery.shape, seen_vessels.shape), artery, vein)
        artery_vein = view.labels_to_image(classes) * (mask > 0)
    if "disc" in answers:
        of_disc, of_fovea = answers["disc"]
        of_disc = single_piece(ndimage.gaussian_filter(of_disc, _DISC_SMOOTHING), _LEAST_DISC)
        disc = view.region_in_image(of_disc)
        fovea = _centre_in_image(single_piece(of_fovea * _may_be_fovea(of_disc), _LEAST_FOVEA), view)
    if "avascular_zone" in answers:
        zone = view.region_in_image(single_piece(answers["avascular_zone"][0], _LEAST_ZONE))
    return Anatomy(
        artery_vein, disc, fovea, zone, None if gradable is None else view.region_in_image(gradable)
    )


def single_piece(probabilities: np.ndarray, least_area: int) -> np.ndarray:
    """The probabilities around the one convincing piece, without its holes. All zero if there is none."""
    likely = probabilities > 0.5
    pieces, count = ndimage.label(likely)
    weights = np.bincount(pieces[likely], probabilities[likely], minlength=count + 2)
    second, first = np.argsort(weights)[-2:]
    piece = likely & (pieces == first)
    is_convincing = (
        piece.sum() >= least_area
        and probabilities[piece].max() >= _LEAST_PEAK
        and weights[second] <= _MOST_RIVALRY * weights[first]
    )
    holes = ndimage.binary_fill_holes(piece) & ~piece
    return np.maximum(probabilities * ndimage.binary_dilation(piece), holes) * is_convincing


def _may_be_fovea(disc: np.ndarray) -> np.ndarray:
    if not disc.any():
        return np.ones_like(disc)
    row, column = ndimage.center_of_mass(disc)
    rows, columns = np.indices(disc.shape)
    distances = np.hypot(rows - row, columns - column) / np.sqrt(4 * disc.sum() / np.pi)
    return (distances > _FOVEA_DISTANCE[0]) & (distances < _FOVEA_DISTANCE[1])


def _centre_in_image(piece: np.ndarray, view: FieldView) -> tuple[float, float] | None:
    if not piece.any():
        return None
    shares = (np.array(ndimage.center_of_mass(piece)) + 0.5) / piece.shape
    row, column = view.positions_in_image(shares * view.size[::-1]) - 0.5
    return float(row), float(column)
