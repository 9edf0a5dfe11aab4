import math
from dataclasses import replace

import numpy as np
import pytest
from drawn_vessels import CENTRE, SIDE, heading, straight
from hypothesis import given, settings
from hypothesis import strategies as st

from nnunetv2_swinmamba import InputError
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.vessels.anatomy import ARTERY, UNSURE, VEIN, Anatomy
from nnunetv2_swinmamba.vessels.equivalents import knudtson
from nnunetv2_swinmamba.vessels.features import columns_of
from nnunetv2_swinmamba.vessels.measurement import measure_vessels
from nnunetv2_swinmamba.vessels.regions import disc_of

DIAMETER = 120
DISTANCES = np.hypot(*(np.indices((SIDE, SIDE)) - CENTRE[:, None, None]))
DISC = DISTANCES < DIAMETER / 2
ARTERIES = (11, 6, 9, 4, 8, 7, 10)
VEINS = (8, 14, 5, 12, 9, 13, 7)


def of_six(widths, k):
    a, b, c, d, e, f = sorted(widths)[-6:]
    least, middle, most = sorted([k * math.hypot(a, f), k * math.hypot(b, e), k * math.hypot(c, d)])
    return k * math.hypot(k * math.hypot(least, most), middle)


CRAE = of_six(ARTERIES, 0.88)
CRVE = of_six(VEINS, 0.95)


def spokes(turn=8.0, arteries=ARTERIES, veins=VEINS, first_length=130):
    classes = np.zeros((SIDE, SIDE), np.uint8)
    for number, widths in ((ARTERY, arteries), (VEIN, veins)):
        for place, width in enumerate(widths):
            degrees = turn + 360 / 14 * (2 * place + number - 1)
            length = first_length if (place, number) == (0, ARTERY) else 130
            classes[straight(CENTRE + 70 * heading(degrees), degrees, length, width)] = number
    return classes


def measured(classes, spacing=None, field=None, **parts):
    anatomy = replace(Anatomy(classes, DISC), **parts)
    return measure_vessels(classes > 0, spacing, field, None, anatomy=anatomy)


def test_knudtsons_formula():
    assert knudtson(sorted(ARTERIES)[1:], 0.88) == pytest.approx(CRAE)


@settings(max_examples=10)
@given(st.floats(0, 360))
def test_spokes_have_knudtsons_equivalents(turn):
    result = measured(spokes(turn), Spacing.given(0.015))
    row = result.image
    expected = [0.015 * CRAE, 0.015 * CRVE, CRAE / CRVE]
    assert [row["crae"], row["crve"], row["avr"]] == pytest.approx(expected, rel=0.02)
    assert row["cause"] is None
    assert row["disc_diameter"] == pytest.approx(1.8, rel=0.005)
    assert row["artery_calibre"] == pytest.approx(0.015 * np.mean(ARTERIES), rel=0.03)
    assert row["vein_calibre"] == pytest.approx(0.015 * np.mean(VEINS), rel=0.03)
    assert row["artery_density"] + row["vein_density"] == pytest.approx(row["density"], rel=1e-4)
    used = [each["vessel"] for each in result.segments if each["in_equivalent"]]
    assert sorted(used) == 6 * ["artery"] + 6 * ["vein"]


@pytest.mark.parametrize("event", ["fork", "twig", "crossing", "gap"])
def test_a_vessel_counts_once(event):
    classes = spokes(first_length=80 if event == "fork" else 130)
    middle = CENTRE + 150 * heading(8)
    if event == "fork":
        classes[straight(middle, 38, 45, 9) | straight(middle, -22, 45, 8)] = ARTERY
    elif event == "twig":
        classes[straight(middle, 48, 45, 7)] = ARTERY
    elif event == "crossing":
        classes[straight(middle - 30 * heading(78), 78, 60, 4)] += VEIN
    else:
        classes[straight(middle, 8, 6, 20, "flat")] = 0
    row = measured(classes).image
    assert [row["crae"], row["crve"]] == pytest.approx([CRAE, CRVE], rel=0.02)


def test_oblong_pixels_give_the_same_equivalents():
    row = measured(spokes()[::2], Spacing(2, 1, "aspect"), disc=DISC[::2]).image
    assert [row["crae"], row["disc_diameter"]] == pytest.approx([CRAE, DIAMETER], rel=0.02)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"disc": DISC & False}, "no whole optic disc"),
        ({"field": np.indices(DISC.shape)[1] < 250}, "no whole optic disc"),
        ({"field": np.indices(DISC.shape)[1] < 320}, "cut off"),
        ({"gradable": np.indices(DISC.shape)[1] < 320}, "cut off"),
        ({"gradable": DISC & False}, "cut off"),
        ({"artery_vein": np.full(DISC.shape, UNSURE, np.uint8)}, "unsure"),
    ],
)
def test_an_equivalent_that_cannot_be_measured_is_empty_and_says_why(change, cause):
    result = measured(spokes(), **change)
    assert [result.image[key] for key in ("crae", "crve", "avr")] == [None] * 3
    assert cause in result.image["cause"]
    assert not any(each["in_equivalent"] for each in result.segments)


def test_too_few_arteries_leave_the_veins_equivalent():
    row = measured(spokes(arteries=ARTERIES[:3])).image
    assert (row["crae"], row["avr"], row["cause"]) == (None, None, "too few arteries round the disc")
    assert row["crve"] == pytest.approx(CRVE, rel=0.02)


def test_the_disc_is_the_largest_piece_and_must_be_whole():
    mask = DISC.copy()
    mask[:4, :4] = True
    mask[200:210, 200:210] = False
    assert disc_of(mask) == pytest.approx((*CENTRE, DIAMETER), abs=0.1)
    assert disc_of(mask[:, 180:]) is None


@pytest.mark.parametrize(("fovea", "eye"), [((220, 10), "right"), ((220, 410), "left"), (None, None)])
def test_the_eye_follows_from_disc_and_fovea(fovea, eye):
    row = measured(spokes(), fovea=fovea).image
    assert (row["eye"], row["fovea_column"]) == (eye, fovea and fovea[1])


def test_densities_are_within_the_gradable_area():
    classes = spokes()
    row = measured(classes, gradable=np.indices(DISC.shape)[0] < 105).image
    assert row["gradable"] == 0.25
    assert row["density"] == pytest.approx((classes[:105] > 0).mean(), rel=1e-4)
    assert row["vein_density"] == pytest.approx((classes[:105] == VEIN).mean(), rel=1e-4)


def test_a_row_has_only_the_columns_that_its_anatomy_allows():
    assert list(measured(spokes(), artery_vein=None, disc=None).image) == columns_of("images")
    row = measured(spokes(), disc=None).image
    assert list(row) == columns_of("images", row)
    assert "artery_calibre" in row and not {"crae", "cause", "eye", "faz_area"} & set(row)
    with pytest.raises(InputError, match="size of its disc"):
        measured(spokes(), disc=DISC[1:])
