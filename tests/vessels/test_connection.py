import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.graph import MCP_Geometric
from skimage.measure import label

from nnunetv2_swinmamba.vessels.bridges import find_bridges
from nnunetv2_swinmamba.vessels.connection import Limits, connect_vessels, continue_ends, join_fragments


def broken_vessel():
    probabilities = np.zeros((60, 300), np.float32)
    probabilities[10:14] = 0.9
    probabilities[:, 140:150] = 0
    return probabilities


def connected(probabilities):
    return connect_vessels(probabilities > 0.5, probabilities)


def test_a_gap_is_bridged_along_the_probable_path():
    probabilities = broken_vessel()
    probabilities[14:18, 139] = probabilities[17, 139:151] = probabilities[14:18, 150] = 0.4
    result = connected(probabilities)
    assert label(result).max() == 1
    assert result[17, 140:150].all()
    assert not result[probabilities == 0].any()


def test_a_gap_in_a_large_image_is_bridged():
    probabilities = np.zeros((1100, 2100), np.float32)
    probabilities[1022:1026, :1500] = 0.9
    probabilities[1022:1026, 1010:1040] = 0.45
    result = connected(probabilities)
    assert label(result).max() == 1
    assert result[:, 1010:1040].sum() == 30


def test_no_vessel_is_invented_and_no_large_one_dropped():
    probabilities = broken_vessel()
    assert np.array_equal(connected(probabilities), probabilities > 0.5)


def test_an_occlusion_stays_open():
    probabilities = broken_vessel()
    probabilities[10:14, 139:151] = 0.06
    assert label(connected(probabilities)).max() == 2


def test_a_long_faint_path_is_no_bridge():
    probabilities = broken_vessel()
    probabilities[10:14, 100:200] = 0.15
    assert label(connected(probabilities)).max() == 2


def test_a_speck_goes_but_vessels_that_are_all_small_stay():
    specks = np.zeros_like(broken_vessel())
    specks[40:43, 20:23] = specks[40:43, 60:62] = 0.8
    assert np.array_equal(connected(specks), specks > 0.5)
    assert np.array_equal(connected(broken_vessel() + specks), broken_vessel() > 0.5)
    assert not connected(0 * specks).any()


def test_a_short_vessel_that_the_network_is_sure_of_stays():
    probabilities = broken_vessel()
    probabilities[50:, 20:22] = 0.95  # as where a vessel enters an OCTA image from outside
    assert np.array_equal(connected(probabilities), probabilities > 0.5)


def test_no_bridge_is_built_to_a_doubtful_speck():
    probabilities = broken_vessel()
    probabilities[14:20, 20] = 0.4
    for peak, kept in ((0.6, False), (0.95, True)):
        probabilities[20:22, 20:22] = peak
        assert connected(probabilities)[14:].any() == kept


@given(st.integers(0, 1000), st.integers(1, 70), st.integers(1, 70))
def test_bridges_only_join_and_stay_on_probable_pixels(seed, height, width):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(height, width)), 1.5)
    probabilities = 1 / (1 + np.exp(4 - 15 * noise))
    mask = probabilities > 0.5
    joined = join_fragments(mask, probabilities, Limits())
    assert joined[mask].all()
    assert (probabilities[joined] >= Limits().least_probability).all()
    assert set(label(joined)[mask]) == set(label(joined)[joined])  # every bridge hangs on a fragment
    assert label(joined).max() < label(mask).max() or np.array_equal(joined, mask)
    continued = continue_ends(joined, probabilities, Limits())
    assert continued[joined].all()
    assert (probabilities[continued] >= Limits().least_probability).all()
    assert label(continued).max() <= label(joined).max()


def broken_ring(gap):
    """Like an artery that crosses the same vein before and after its break."""
    probabilities = np.zeros((140, 200), np.float32)
    probabilities[10:130, 10:190] = 0.9
    probabilities[14:126, 14:186] = 0
    probabilities[10:14, 90:102] = gap
    return probabilities


def holes(mask):
    return label(~mask, connectivity=1).max() - 1


@pytest.mark.parametrize("zoom", [1, 3])
@pytest.mark.parametrize(("gap", "closed"), [(0.3, True), (0.06, False)])
def test_a_break_is_closed_although_its_sides_touch_elsewhere(gap, closed, zoom):
    probabilities = np.kron(broken_ring(gap), np.ones((zoom, zoom), np.float32))
    result = connect_vessels(probabilities > 0.5, probabilities, Limits().scaled(zoom))
    assert holes(result) == closed
    assert (result & (probabilities < 0.5)).sum() == closed * 12 * zoom  # one bridge, not one from each side


def test_vessels_that_run_side_by_side_get_no_rungs():
    probabilities = np.zeros((30, 300), np.float32)
    probabilities[10:20] = 0.9
    probabilities[14:16, 10:] = 0.4
    probabilities[14:16, 250:] = 0
    assert np.array_equal(connected(probabilities), probabilities > 0.5)


@given(st.integers(0, 1000))
def test_the_bridge_is_the_cheapest_path_that_scikit_image_finds(seed):
    probabilities = np.random.default_rng(seed).uniform(0, 0.5, (20, 30))
    fragments = np.zeros((20, 30), int)
    fragments[2:9, :3], fragments[12:, 25:] = 1, 2
    costs = np.where(probabilities < 0.1, np.inf, -np.log(probabilities))
    costs[fragments > 0] = 0

    def cheapest(costs):
        return MCP_Geometric(costs).find_costs(np.argwhere(fragments == 1))[0][fragments == 2].min()

    drawn = fragments > 0
    find_bridges(fragments, probabilities, 0.1, 60).draw(0, drawn)
    assert cheapest(np.where(drawn, costs, np.inf)) == pytest.approx(cheapest(costs), rel=1e-5)
    assert not len(find_bridges(fragments, probabilities, 0.1, 0.999 * cheapest(costs)).fragments)
