import math

import numpy as np
import pytest
from scipy.special import ellipe

from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.vessels.anatomy import Anatomy
from nnunetv2_swinmamba.vessels.measurement import measure_vessels

ROWS, COLUMNS = np.indices((300, 300))
PLACES = COLUMNS - 153.3 + 1j * (ROWS - 146.6)
# A quarter of the pixels above the zone, and none elsewhere.
VESSELS = (ROWS % 12 < 3) & (-PLACES.imag > abs(PLACES.real))


def ellipse(long=36, short=24, degrees=0):
    turned = PLACES * np.exp(1j * np.radians(degrees))
    return np.hypot(turned.real / long, turned.imag / short) < 1


def row_of(zone, spacing=None):
    return measure_vessels(
        VESSELS[: len(zone)], spacing, None, None, anatomy=Anatomy(avascular_zone=zone)
    ).image


@pytest.mark.parametrize("degrees", [0, 20, 45])
@pytest.mark.parametrize(("long", "short"), [(30, 30), (36, 24), (18, 12)])
def test_an_ellipse_has_its_area_perimeter_and_circularity(long, short, degrees):
    row = row_of(ellipse(long, short, degrees), Spacing.given(0.01))
    area = math.pi * long * short / 100**2
    perimeter = 4 * long * ellipe(1 - (short / long) ** 2) / 100
    assert [row["faz_area"], row["faz_perimeter"]] == pytest.approx([area, perimeter], rel=0.015)
    assert row["faz_circularity"] == pytest.approx(4 * math.pi * area / perimeter**2, abs=0.02)


def test_a_circle_in_oblong_pixels_is_round():
    assert row_of(ellipse(40, 20), Spacing(0.02, 0.01, "file"))["faz_circularity"] > 0.98


@pytest.mark.parametrize("side", [3, 6])
def test_the_sectors_that_fit_have_their_density(side):
    row = row_of(ellipse(), Spacing.given(side / 300))
    assert row["density_inner_superior"] == pytest.approx(0.25, abs=0.03)
    assert [row[f"density_inner_{name}"] for name in ("inferior", "left", "right")] == [0, 0, 0]
    assert row["density_outer_left"] == (0 if side == 6 else None)


def test_sectors_need_millimetres_and_all_needs_a_whole_zone():
    assert "density_centre" not in row_of(ellipse())
    for zone in (ellipse() & False, ellipse()[:160]):
        row = row_of(zone, Spacing.given(0.01))
        assert (row["faz_area"], row["faz_circularity"], row["density_centre"]) == (None, None, None)
