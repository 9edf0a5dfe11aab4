import numpy as np
import pytest
from drawn_vessels import CENTRE, along, fork, heading, length_of, straight, through_centre, wave
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nnunetv2_swinmamba import InputError, measure
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.vessels.measurement import measure_vessels

# Within a few degrees of an axis or a diagonal, a pixel grid draws another width than the one asked for.
directions = st.builds(lambda eighth, turn: 45 * eighth + turn, st.integers(0, 7), st.floats(4, 41))
widths = st.floats(3, 30)


@given(directions, widths, st.sampled_from(["round", "flat"]))
def test_a_straight_vessel_has_its_calibre_and_length(degrees, width, caps):
    (segment,) = measure(through_centre(degrees, width, 360, caps)).segments
    assert segment["calibre"] == pytest.approx(width, rel=0.03, abs=0.25)
    assert segment["length"] == pytest.approx(360, rel=0.01)
    assert segment["arc_chord"] <= 1.01
    assert segment["tortuosity"] == 0


@pytest.mark.parametrize("degrees", [0, 45, 90, 135])
@pytest.mark.parametrize("width", [3, 4, 12.4, 21.2, 30])
def test_so_has_one_along_the_grid(degrees, width):
    mask = through_centre(degrees, width, 360)
    drawn_width = (mask & through_centre(degrees, 40, 297, "flat")).sum() / 297
    (segment,) = measure(mask).segments
    assert segment["calibre"] == pytest.approx(drawn_width, rel=0.03, abs=0.25)
    assert segment["length"] == pytest.approx(360, rel=0.01)


@given(st.floats(0, 360), st.floats(3, 20), st.floats(12, 25))
def test_a_wave_has_its_length_and_grisans_tortuosity(degrees, width, amplitude):
    points = wave(degrees, amplitude, length=340)
    (segment,) = measure(along(points, width)).segments
    length = length_of(points)
    assert segment["length"] == pytest.approx(length, rel=0.01)
    assert segment["arc_chord"] == pytest.approx(length / 340, rel=0.01)
    assert segment["tortuosity"] == pytest.approx(3 / 4 * 4 * (length / 340 - 1) / length, rel=0.1)


def test_an_arc_has_its_curvature_and_no_tortuosity():
    (segment,) = measure(along(CENTRE + 100 * heading(np.linspace(0, 200, 2000)).T, 8)).segments
    assert segment["curvature"] == pytest.approx(1 / 100, rel=0.05)
    assert segment["tortuosity"] == 0


@given(st.floats(0, 360), st.floats(3, 23), st.floats(35, 120), st.floats(0.3, 0.6))
def test_a_fork_has_its_angle_place_and_calibres(degrees, width, angle, lean):
    daughters = width, max(3, 0.8 * width)
    measured = measure(fork(degrees, angle, 1.3 * width, daughters, lean))
    (junction,) = measured.junctions
    assert junction["kind"] == "bifurcation"
    assert junction["angle"] == pytest.approx(angle, abs=3)
    assert (junction["row"], junction["column"]) == pytest.approx(CENTRE, abs=3)
    assert (junction["larger_calibre"], junction["smaller_calibre"]) == pytest.approx(daughters, abs=1)
    assert measured.image["length"] == pytest.approx(510, rel=0.01)


@given(st.floats(0, 360), widths, st.floats(30, 90), st.floats(0.5, 1))
def test_an_x_is_a_crossing(degrees, width, angle, share):
    mask = through_centre(degrees, width, 380) | through_centre(degrees + angle, max(3, share * width), 380)
    assert [junction["kind"] for junction in measure(mask).junctions] == ["crossing"]


def test_two_side_branches_are_no_crossing():
    mask = (
        through_centre(0, 10) | straight(CENTRE, 70, 100, 7) | straight(CENTRE + 30 * heading(0), -70, 100, 7)
    )
    assert [junction["kind"] for junction in measure(mask).junctions] == ["bifurcation"] * 2


@given(directions, st.floats(6, 30))
def test_a_narrowing_by_half_is_found(degrees, width):
    mask = through_centre(
        degrees, lambda run: width * (1 - 0.5 * np.exp(-0.5 * ((run - 150) / max(width, 8)) ** 2))
    )
    (segment,) = measure(mask).segments
    assert segment["narrowest"] == pytest.approx(0.5, abs=0.05)
    assert (segment["narrowest_row"], segment["narrowest_column"]) == pytest.approx(CENTRE, abs=width + 2)


def tree(degrees=20.0, zoom=1.0):
    def vessel(points, width):
        return along((points - CENTRE) * zoom + 210 * zoom, width * zoom, round(420 * zoom))

    trunk = wave(degrees, 14)
    branch = trunk[1500] + np.outer(np.linspace(0, 150, 600), heading(degrees + 95))
    return vessel(trunk, 9) | vessel(branch, 6)


@given(st.floats(0, 360), st.floats(0.8, 2), st.booleans())
def test_turning_mirroring_and_scaling_change_nothing(degrees, zoom, is_mirrored):
    changed = tree(degrees, zoom)
    first, second = (
        measure(tree(), 1).image,
        measure(changed[::-1] if is_mirrored else changed, 1 / zoom).image,
    )
    tolerances = {
        "length": 0.01,
        "calibre": 0.03,
        "density": 0.02,
        "arc_chord": 0.01,
        "fractal_dimension": 0.04,
    }
    for key, tolerance in (tolerances | {"tortuosity": 0.2, "curvature": 0.1, "bifurcations": 0}).items():
        assert second[key] == pytest.approx(first[key], rel=tolerance), key
    assert second["angle"] == pytest.approx(first["angle"], abs=3)


def test_oblong_pixels_give_true_lengths():
    mask = through_centre(30, 16)[::2]
    (segment,) = measure_vessels(mask, Spacing(0.2, 0.1, "file"), None, None).segments
    assert (segment["length"], segment["calibre"], segment["unit"]) == (
        pytest.approx(30, rel=0.01),
        pytest.approx(1.6, rel=0.03),
        "mm",
    )


def test_a_bridge_is_no_narrowing_and_a_bump_or_pinhole_no_junction():
    mask = through_centre(0, 10)
    mask[:, 200:215], added = False, np.zeros_like(mask)
    added[209, 200:215] = True
    assert measure(mask | added).segments[0]["narrowest"] < 0.3
    mask[202:206, 120:124], mask[208:210, 300:302] = True, False
    (segment,) = measure_vessels(mask | added, None, None, added).segments
    assert segment["narrowest"] > 0.9


def test_density_is_within_the_field():
    mask, field = np.zeros((100, 200), bool), np.zeros((100, 200), bool)
    mask[45:55], field[:, :100] = True, True
    field[:50] = False
    assert (measure(mask).image["density"], measure(mask).image["length"]) == (
        0.1,
        pytest.approx(200, rel=0.01),
    )
    assert measure(mask, field_of_view=field).image["field_area"] == 5000


@pytest.mark.parametrize(
    "mask",
    [np.zeros((50, 60), bool), np.pad([[True]], 9), np.zeros((1, 1), bool), np.pad(np.ones((2, 2), bool), 5)],
)
def test_without_a_vessel_the_numbers_are_empty_not_zero(mask):
    image = measure(mask).image
    assert [image[key] for key in ("calibre", "tortuosity", "angle", "fractal_dimension")] == [None] * 4
    assert image["segments"] == 0


def test_a_ring_has_a_length_and_no_chord():
    (segment,) = measure(along(CENTRE + 100 * heading(np.linspace(0, 360, 3000)).T, 7)).segments
    assert segment["length"] == pytest.approx(200 * np.pi, rel=0.01)
    assert segment["arc_chord"] is None


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.ones((80, 80), bool), "nearly all vessel"),
        (np.random.default_rng(0).random((500, 500)) < 0.5, "noise"),
        (np.pad(np.ones((600, 600), bool), 300), "solid part"),
        (np.zeros((2, 3, 4, 5)), "shape"),
    ],
)
def test_what_is_no_mask_of_vessels_is_refused(mask, cause):
    with pytest.raises(InputError, match=cause):
        measure(mask)


@given(st.integers(0, 10_000), st.integers(1, 12), st.integers(1, 12), st.integers(1, 9))
def test_any_blobs_give_finite_numbers(seed, rows, columns, grain):
    noise = Image.fromarray(np.random.default_rng(seed).random((rows, columns)).astype(np.float32))
    mask = np.asarray(noise.resize((grain * columns, grain * rows), Image.Resampling.BICUBIC)) > 0.55
    measured = measure(np.pad(mask, (0, 1)))
    for row in (measured.image, *measured.segments, *measured.junctions):
        assert np.isfinite([value for value in row.values() if isinstance(value, float)]).all()
