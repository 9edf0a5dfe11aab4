import numpy as np
import pytest
from drawn_vessels import CENTRE, along, fork, heading, length_of, straight, through_centre, wave
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from nnunetv2_swinmamba import InputError, measure, vessel_graph
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.vessels.features import FEATURES
from nnunetv2_swinmamba.vessels.features.feature import feature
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


def tree(degrees=20.0, zoom=1.0):
    def vessel(points, width):
        return along((points - CENTRE) * zoom + 210 * zoom, width * zoom, round(420 * zoom))

    trunk = wave(degrees, 14)
    branch = trunk[1500] + np.outer(np.linspace(0, 150, 600), heading(degrees + 95))
    return vessel(trunk, 9) | vessel(branch, 6)


@given(st.floats(0, 360), st.floats(0.8, 2), st.booleans())
def test_turning_mirroring_and_scaling_change_nothing(degrees, zoom, is_mirrored):
    changed = tree(degrees, zoom)
    first = measure(tree(), 1)
    second = measure(changed[::-1] if is_mirrored else changed, 1 / zoom)
    tolerances = {
        "length": 0.01,
        "calibre": 0.03,
        "density": 0.02,
        "fractal_dimension": 0.04,
    }
    for key, tolerance in (tolerances | {"tortuosity": 0.2, "curvature": 0.1, "bifurcations": 0}).items():
        assert second.image[key] == pytest.approx(first.image[key], rel=tolerance), key
    assert second.junctions[0]["angle"] == pytest.approx(first.junctions[0]["angle"], abs=3)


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
    assert np.nanmin(vessel_graph(mask | added).segments[0].widths) < 3
    mask[202:206, 120:124], mask[208:210, 300:302] = True, False
    (segment,) = vessel_graph(mask | added, added).segments
    assert np.nanmin(segment.widths) > 9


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
    assert [image[key] for key in ("calibre", "tortuosity", "curvature", "fractal_dimension")] == [None] * 4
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


def test_the_graph_has_a_width_for_each_point():
    (segment,) = vessel_graph(through_centre(20, lambda run: 6 + run / 30, caps="flat") * 255).segments
    drawn = 6 + ((segment.points - CENTRE) @ heading(20) + 150) / 30
    is_read = np.isfinite(segment.widths)
    assert is_read.mean() > 0.85 and not is_read[[0, -1]].any()
    assert segment.widths[is_read] == pytest.approx(drawn[is_read], abs=1)


def test_a_new_number_is_one_function_and_a_region_has_only_those_that_need_no_tree():
    FEATURES.append(feature("images", "ends")(lambda subject: {"ends": 2 * len(subject.graph.segments)}))
    try:
        mask = through_centre(0, 10)
        as_tree, as_region = (measure_vessels(mask, None, None, None, role) for role in ("tree", "region"))
    finally:
        FEATURES.pop()
    assert (as_tree.image["ends"], as_region.image["ends"], as_region.image["length"]) == (2, None, None)
    assert as_region.image["area"] == mask.sum()


@pytest.mark.parametrize("degrees", range(0, 180, 15))
def test_two_bends_share_the_straight_stretch_between_them(degrees):
    turning = np.r_[np.full(800, 1 / 50), np.zeros(1400), np.full(800, -1 / 50)] / 10
    points = heading(degrees + np.degrees(turning.cumsum())).T.cumsum(0) / 10
    half = points[:1500]
    excess = length_of(half) / np.linalg.norm(half[-1] - half[0]) - 1
    (segment,) = measure(along(points - points.mean(0) + CENTRE, 4)).segments
    assert segment["tortuosity"] == pytest.approx(excess / 300, rel=0.1)


def test_one_looped_segment_rules_no_number_of_the_image():
    loop = along([70, 210] + 40 * heading(np.linspace(0, 335, 1000)).T, 4)
    vessels = np.any([along(wave(0, 12) + np.array([down, 0]), 4) for down in range(-60, 200, 40)], 0)
    without = measure(vessels).image
    measured = measure(vessels | loop)
    assert max(each["arc_chord"] for each in measured.segments) > 10
    for key in ("tortuosity", "curvature"):
        assert measured.image[key] == pytest.approx(without[key], rel=0.1)


def test_an_images_tortuosity_is_grisans_over_all_its_bends():
    lines = [wave(0, 15) + np.array([down, 0]) for down in (-100, 0, 100)]
    length = length_of(lines[0])
    row = measure(np.any([along(line, 5) for line in lines], 0)).image
    assert row["tortuosity"] == pytest.approx(11 / 12 * 12 * (length / 300 - 1) / (3 * length), rel=0.1)


def eye_of(side):
    """Vessels with ripples too fine for a small picture, which cross each other, in a round field."""
    fine = 3000
    picture = Image.new("L", (fine, fine))
    pen = ImageDraw.Draw(picture)
    run = np.linspace(-1200, 1200, 2400)
    for number, degrees in enumerate((10, 14, 18, 75, 80, 85)):
        swing = 400 * (number % 3 - 1) + 40 * np.sin(run / 70 + number) + 2 * np.sin(run / 7)
        for row, column in (
            fine / 2 + np.outer(run, heading(degrees)) + np.outer(swing, heading(degrees + 90))
        ):
            pen.circle((column, row), 8 + number, 255)
    mask = np.asarray(picture.resize((side, side), Image.Resampling.BOX)) > 127
    rows, columns = np.indices(mask.shape, sparse=True)
    return measure(mask, 1 / side, np.hypot(rows - side / 2, columns - side / 2) < side / 2)


def test_the_size_of_a_picture_with_a_round_field_changes_nothing():
    large = eye_of(3000)
    small = eye_of(768)
    for key, tolerance in {"calibre": 0.03, "length": 0.01, "tortuosity": 0.1}.items():
        assert small.image[key] == pytest.approx(large.image[key], rel=tolerance), key
    assert sorted(row["kind"] for row in small.junctions) == sorted(row["kind"] for row in large.junctions)


@pytest.mark.parametrize("width", [1.5, 3, 8])
def test_a_vessel_finer_than_the_scaled_pixels_stays_whole_and_keeps_its_width(width):
    mask = np.pad(through_centre(25, width, 380), 1400)
    rows, columns = np.indices(mask.shape, sparse=True)
    (segment,) = measure(mask, field_of_view=np.hypot(rows - 1610, columns - 1610) < 1600).segments
    assert segment["length"] == pytest.approx(380, rel=0.02)
    assert segment["calibre"] == pytest.approx(width, rel=0.03, abs=0.25)
