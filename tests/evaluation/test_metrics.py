import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from skimage.measure import euler_number, label

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.evaluation.metrics import METRICS, score_masks


def drawn(*rows):
    return np.array([[pixel == "#" for pixel in row] for row in rows])


def test_a_gap_costs_overlap_and_one_piece():
    scores = score_masks(drawn("####..####"), drawn("##########"))
    assert list(scores) == list(METRICS)
    assert scores["dice"] == pytest.approx(16 / 18)
    assert scores["cldice"] == pytest.approx(2 * 0.8 / 1.8)
    assert (scores["betti0_error"], scores["betti1_error"]) == (1, 0)


def test_cldice_ignores_calibre():
    thin, thick = np.zeros((2, 9, 30), bool)
    thin[4] = thick[3:6] = True
    scores = score_masks(thin, thick)
    assert scores["dice"] == 0.5
    assert scores["cldice"] > 0.95


def test_diagonal_neighbours_join_and_close_a_hole():
    ring = drawn(".#.", "#.#", ".#.")
    scores = score_masks(ring, np.zeros_like(ring))
    assert (scores["betti0_error"], scores["betti1_error"]) == (1, 1)


@given(arrays(bool, (9, 13)))
def test_betti_numbers_agree_with_the_euler_number(mask):
    scores = score_masks(mask, np.zeros_like(mask))
    assert scores["betti0_error"] == label(mask, connectivity=2).max()
    assert scores["betti0_error"] - scores["betti1_error"] == euler_number(mask, connectivity=2)


@pytest.mark.parametrize(
    ("prediction", "reference", "expected"),
    [("....", "....", 1), ("##..", "....", 0), ("....", "##..", 0), ("##..", "..##", 0)],
)
def test_empty_and_disjoint_masks(prediction, reference, expected):
    scores = score_masks(drawn(prediction), drawn(reference))
    assert scores["dice"] == scores["cldice"] == expected


def test_overlap_that_misses_both_centrelines_has_cldice_zero():
    upper, lower = np.zeros((2, 20, 40), bool)
    upper[2:9, 2:38] = lower[8:15, 2:38] = True
    assert score_masks(upper, lower)["cldice"] == 0


def test_tiles_see_errors_that_cancel_over_the_image():
    prediction, reference = np.zeros((2, 64, 150), bool)
    prediction[5, 5] = reference[5, 140] = True
    scores = score_masks(prediction, reference)
    assert scores["betti0_error"] == 0
    assert scores["tiled_betti0_error"] == pytest.approx(2 / 3)


def test_a_field_of_view_scores_like_the_crop_to_it():
    prediction, reference = np.random.default_rng(0).random((2, 64, 192)) > 0.5
    inside = np.zeros((64, 192), bool)
    inside[:, :64] = True
    assert score_masks(prediction, reference, inside) == score_masks(prediction[:, :64], reference[:, :64])


def test_any_non_zero_value_is_vessel():
    mask = drawn("##..#")
    assert score_masks(mask * np.uint8(2), mask * np.uint8(255)) == score_masks(mask, mask)


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(InputError, match="one size"):
        score_masks(np.ones((1, 4)), np.ones((4, 4)))


def test_reach_is_the_longest_unbroken_stretch_of_each_tree():
    reference = np.zeros((40, 110), bool)
    reference[10, 5:105] = reference[30, 5:55] = True
    prediction = np.roll(reference, 2, 0)
    prediction[12, 35:45] = False
    assert score_masks(prediction, reference)["reach"] == (60 + 50) / 150
    prediction[12:18, [34, 45]] = prediction[17, 34:46] = True  # a false bridge
    assert score_masks(prediction, reference)["reach"] == (60 + 50) / 150
    assert score_masks(np.roll(reference, 3, 0), reference)["reach"] == 0


def test_sensitivity_precision_and_specificity_count_within_the_field():
    reference, prediction, field = np.array(
        [[[1, 1, 1, 1, 0, 0, 0, 0, 0, 0]], [[1, 0, 0, 0, 1, 0, 0, 0, 0, 1]], [[1] * 9 + [0]]]
    )
    scores = score_masks(prediction, reference, field)
    assert [scores[key] for key in ("sensitivity", "precision", "specificity")] == [1 / 4, 1 / 2, 4 / 5]
