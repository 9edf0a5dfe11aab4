import numpy as np
import pytest
from drawn_vessels import CENTRE, SIDE, fork, heading, straight, through_centre

from nnunetv2_swinmamba import vessel_graph
from nnunetv2_swinmamba.inference.checks import gradable_cells
from nnunetv2_swinmamba.inference.layers import single_piece
from nnunetv2_swinmamba.inference.painting import paint
from nnunetv2_swinmamba.vessels.anatomy import ARTERY, UNSURE, VEIN

DISTANCES = np.linalg.norm(np.moveaxis(np.indices((SIDE, SIDE)), 0, -1) - CENTRE, axis=-1)


def painted(mask, artery):
    return paint(vessel_graph(mask), np.ones(2), artery * mask, (1 - artery) * mask)


def test_a_vessel_keeps_its_class_where_the_network_wavers():
    mask = fork(20, 60, 9, (7, 6))
    artery = np.where((DISTANCES > 60) & (DISTANCES < 100), 0.05, 0.95)
    assert (painted(mask, artery)[mask] == ARTERY).all()


def test_a_faint_branch_takes_the_class_of_its_trunk():
    trunk = through_centre(10, 9)
    mask = trunk | straight(CENTRE, 60, 70, 4)
    artery = straight(np.array([50.0, 50.0]), 5, 300, 8)
    classes = painted(mask | artery, np.select([artery, trunk], [0.95, 0.05], 0.6))
    assert (classes[mask] == VEIN).all()


def test_two_vessels_keep_their_classes_through_a_crossing():
    one, other = through_centre(10, 8), through_centre(80, 8)
    is_beyond = (np.moveaxis(np.indices(one.shape), 0, -1) - CENTRE) @ heading(10) > 0
    classes = painted(one | other, np.select([other, is_beyond], [0.05, 0.5], 0.95))
    assert (classes[one & (DISTANCES > 12)] == ARTERY).all()
    assert (classes[other & (DISTANCES > 12)] == VEIN).all()


def test_a_network_that_favours_veins_still_gives_arteries():
    one, other = (straight(np.array([row, 50.0]), 5, 300, 8) for row in (100, 300))
    classes = painted(one | other, np.where(one, 0.4, 0.1))
    assert (classes[one] == ARTERY).all()
    assert (classes[other] == VEIN).all()


def test_a_vessel_of_which_the_network_knows_nothing_is_unsure():
    mask = through_centre(10, 8)
    assert (painted(mask, 0.5)[mask] == UNSURE).all()
    assert (painted(np.zeros_like(mask), 0.9) == UNSURE).all()


def test_a_region_is_its_one_piece_without_holes():
    ring = 0.95 * ((DISTANCES < 30) & (DISTANCES > 10))
    ring[:8, :8] = 0.99
    np.testing.assert_array_equal(single_piece(ring, 400) > 0.5, DISTANCES < 30)


@pytest.mark.parametrize(
    "probabilities",
    [
        0.0 * DISTANCES,
        0.95 * (DISTANCES < 8),
        0.6 * (DISTANCES < 30),
        0.95 * (DISTANCES < 30) + np.roll(0.9 * (DISTANCES < 30), 100, 0),
    ],
    ids=["nothing", "small", "faint", "two"],
)
def test_a_doubtful_region_is_no_region(probabilities):
    assert not single_piece(probabilities, 400).any()


def test_the_unlit_side_of_a_photograph_is_not_gradable():
    inside = DISTANCES < 200
    photograph = (inside[..., None] * np.array([180, 90, 40])).astype(np.uint8)
    cells, doubts = gradable_cells(photograph, inside)
    assert cells.all()
    assert not doubts
    photograph[:, :192] //= 20
    cells, doubts = gradable_cells(photograph, inside)
    assert not cells[5:-5, :12].any()
    assert cells[5:-5, 12:].all()
    assert doubts == ["partly ungradable"]
