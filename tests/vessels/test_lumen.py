"""Profiles of drawn vessels, whose narrowings are known."""

import numpy as np
import pytest
from drawn_vessels import CENTRE, SIDE, along, fork, heading, straight, through_centre, wave
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.vessels.lumen.profiles import profile_between
from nnunetv2_swinmamba.vessels.lumen.reference import reference_of

LENGTH = 360
# Along the pixel grid, a mask's own width is off by up to a pixel over long stretches.
directions = st.builds(
    lambda quarter, tilt: 90 * quarter + tilt, st.integers(0, 3), st.floats(4, 41) | st.floats(49, 86)
)
# A wall that is read alone doubles that error.
oblique = directions.filter(lambda degrees: 8 < degrees % 90 < 82)
widths = st.floats(12, 24)
stenoses = st.floats(30, 80)
turns = st.floats(35, 90) | st.floats(-90, -35)


def diameters(width, taper=1.0, stenosis=0.0, length=50.0):
    """As a function of the distance along the vessel. The lesion is in its middle."""

    def at(run):
        bump = np.cos(np.pi * np.clip((run - LENGTH / 2) / length, -0.5, 0.5)) ** 2
        return width * (1 + (taper - 1) * run / LENGTH) * (1 - stenosis / 100 * bump)

    return at


def branch(degrees, offset, turn, width):
    return straight(CENTRE + offset * heading(degrees), degrees + turn, 120, width, "flat")


def ends(degrees):
    return tuple(CENTRE - 170 * heading(degrees)), tuple(CENTRE + 170 * heading(degrees))


@given(directions, widths, st.floats(0.6, 1), stenoses, st.floats(2.5, 9))
def test_a_short_or_long_lesion_reads_as_drawn(degrees, width, taper, stenosis, length_in_widths):
    length = length_in_widths * width
    mask = through_centre(degrees, diameters(width, taper, stenosis, length), LENGTH)
    lesion = profile_between(mask, *ends(degrees)).lesion
    assert lesion["stenosis"] == pytest.approx(stenosis, abs=5)
    assert lesion["reference_diameter"] == pytest.approx(width * (1 + taper) / 2, rel=0.07)
    assert lesion["length"] == pytest.approx(length * 2 / np.pi * np.arccos(np.sqrt(10 / stenosis)), rel=0.25)
    assert (lesion["row"], lesion["column"]) == pytest.approx(CENTRE, abs=length / 5)


@given(oblique, widths, stenoses, st.floats(2.5, 6), turns, st.sampled_from([[0], [0.25], [-0.5, 0.5]]))
def test_so_does_one_at_beside_or_between_branches(degrees, width, stenosis, length_in_widths, turn, places):
    length = length_in_widths * width
    mask = through_centre(degrees, diameters(width, 0.8, stenosis, length), LENGTH)
    for place in places:
        mask |= branch(degrees, place * length, turn, 0.4 * width)
    assert profile_between(mask, *ends(degrees)).lesion["stenosis"] == pytest.approx(stenosis, abs=5)


@given(directions, widths, st.floats(0.35, 1), turns, st.lists(st.sampled_from([-90, -20, 70]), unique=True))
def test_a_healthy_taper_is_no_lesion(degrees, width, taper, turn, offsets):
    healthy = diameters(width, taper)
    mask = through_centre(degrees, healthy, LENGTH)
    for offset in offsets:
        mask |= branch(degrees, offset, turn, healthy(LENGTH / 2 + offset) / 2)
    assert profile_between(mask, *ends(degrees)).lesion["stenosis"] < 10


@given(st.floats(10, 15), st.floats(40, 110), st.booleans())
def test_nor_is_the_step_down_into_a_branch(degrees, angle, is_backwards):
    points = [tuple(CENTRE - 160 * heading(degrees)), tuple(CENTRE + 160 * heading(degrees + angle / 2))]
    found = profile_between(fork(degrees, angle, 20, (11, 17)), *points[:: -1 if is_backwards else 1])
    assert found.lesion["stenosis"] < 10
    assert sorted(found.reference[[0, -1]]) == pytest.approx([11, 20], abs=1)


def test_a_lesion_may_take_most_of_the_way():
    mask = through_centre(11, lambda run: np.interp(run, [30, 80, 280, 330], [16, 6.4, 6.4, 16]), LENGTH)
    assert profile_between(mask, *ends(11)).lesion["stenosis"] == pytest.approx(60, abs=5)


def test_the_way_follows_bends_and_passes_a_crossing():
    line = wave(20, 25)
    mask = along(line, 12) | straight(line[1125] - 80 * heading(110), 110, 160, 8)
    found = profile_between(mask, tuple(line[100]), tuple(line[-100]))
    assert found.distance[-1] == pytest.approx(np.hypot(*np.diff(line[100:-99], axis=0).T).sum(), rel=0.02)
    assert found.lesion["stenosis"] < 10


def test_oblong_pixels_give_true_lengths_and_the_masks_own_places():
    mask = through_centre(30, diameters(20, 1, 50, 80), LENGTH)[::2]
    start, end = (tuple(np.divide(point, (2, 1))) for point in ends(30))
    found = profile_between(mask, start, end, Spacing(0.2, 0.1, "file"))
    assert (found.lesion["unit"], found.distance[-1]) == ("mm", pytest.approx(34, rel=0.02))
    assert found.lesion["minimal_diameter"] == pytest.approx(1, abs=0.1)
    assert (found.lesion["row"], found.lesion["column"]) == pytest.approx(CENTRE / (2, 1), abs=8)


def angiogram(degrees, diameter_at):
    offsets = np.moveaxis(np.indices((SIDE, SIDE)), 0, -1) - CENTRE
    radii = diameter_at(offsets @ heading(degrees) + LENGTH / 2) / 2
    thickness = 2 * np.sqrt(np.maximum(radii**2 - (offsets @ heading(degrees + 90)) ** 2, 0))
    noise = np.random.default_rng(0).normal(0, 1.5, thickness.shape)
    return 180 * np.exp(-0.04 * ndimage.gaussian_filter(thickness, 1)) + noise


def test_the_picture_corrects_a_mask_that_is_too_wide_in_the_lesion():
    drawn = diameters(10, 1, 80, 60)
    mask = through_centre(25, lambda run: np.maximum(drawn(run), 3.5), LENGTH)
    picture = angiogram(25, drawn)
    alone, helped, misled = (
        profile_between(mask, *ends(25), grey=grey).lesion["stenosis"]
        for grey in (None, picture, 255 - picture)
    )
    assert abs(helped - 80) < abs(alone - 80) - 4
    assert misled == alone  # a bright vessel absorbs nothing


def test_a_vessel_alongside_is_not_taken_for_the_background():
    neighbour = straight(CENTRE + 11 * heading(115) - 20 * heading(25), 25, 40, 7)
    mask = through_centre(25, 8, LENGTH) | neighbour
    picture = 180 * np.exp(-0.4 * ndimage.gaussian_filter(mask * 1.0, 1))
    assert profile_between(mask, *ends(25), grey=picture).lesion["stenosis"] < 10


def test_a_bridge_has_no_width_but_the_pictures():
    drawn = diameters(12, 1, 75, 70)
    mask = through_centre(0, drawn, LENGTH)
    added = np.zeros_like(mask)
    mask[:, 203:218] = False
    added[209, 203:218] = True
    found = profile_between(mask | added, *ends(0), added=added)
    assert found.lesion["stenosis"] is None
    assert np.isnan(found.diameter[abs(found.column - 210) < 7]).all()
    helped = profile_between(mask | added, *ends(0), added=added, grey=angiogram(0, drawn))
    assert helped.lesion["stenosis"] == pytest.approx(75, abs=5)


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ((30, 20), (50, 90), "The start, 30,20, is off the vessel, which is nearest at 46,20"),
        ((50, 20), (50, 300), "The end, 50,300, lies outside the mask's 100 rows and 200 columns"),
        ((50, 20), (np.nan, 3), "The end, nan,3, lies outside"),
        ((50, 20), (50,), "The end is a row and a column"),
        ((50, 20), (50, 150), "not connected in the mask. Their vessels come nearest at 46,110, 11 pixels"),
        ((50, 20), (50, 20), "Too little vessel"),
        ((50, 20), (50, 24), "Too little vessel"),
        ((10, 10), (10, 10), "speck"),
    ],
)
def test_bad_points_are_named(start, end, message):
    mask = np.zeros((100, 200), bool)
    mask[46:55, 10:100] = mask[46:55, 110:190] = mask[10, 10] = True
    with pytest.raises(InputError, match=message):
        profile_between(mask, start, end)


def test_wild_diameters_still_have_a_reference():
    for seed in range(30):
        diameters = np.random.default_rng(seed).choice([1.0, 3.0, 9.0, 27.0], 6)
        assert np.isfinite(reference_of(np.arange(6.0), diameters, np.array([]))).all()
