import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data
from skimage.measure import label

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.inference.field_of_view import find_field, whole_frame
from nnunetv2_swinmamba.inference.view import FieldView

RETINA = np.asarray(Image.fromarray(data.retina()).reduce(2))
DIAMETER = 697.5  # the extent of its pixels brighter than 20
RADIUS = np.hypot(*(np.indices(RETINA.shape[:2]) - 352.2))


def resized(image, width, height):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


def padded(image, width, value):
    return np.pad(image, ((width // 2,) * 2, (width, width), (0, 0)), constant_values=value)


def lettered():
    picture = Image.fromarray(RETINA)
    ImageDraw.Draw(picture).text((4, 4), "Name, Given 1970-01-01\nOD 45°", font_size=22, fill="white")
    return np.asarray(picture)


def as_jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=40)
    return np.asarray(Image.open(file))


def surrounded(values):
    return np.where((RETINA.max(-1) > 20)[..., None], RETINA, values).astype(np.uint8)


def turned(image, fill):
    return np.asarray(
        Image.fromarray(image).rotate(10, Image.Resampling.BILINEAR, True, fillcolor=(fill,) * 3)
    )


FORMS = {
    "grey surround, turned on black": (lambda: turned(surrounded(55)[80:-80], 0), 1),
    "grey surround, turned on white": (lambda: turned(surrounded(55), 255), 1),
    "white surround, turned on black": (lambda: turned(surrounded(255)[80:-80], 0), 1),
    "black surround, turned on grey": (lambda: turned(RETINA[80:-80], 128), 1),
    "as it is": (lambda: RETINA, 1),
    "small": (lambda: resized(RETINA, 300, 300), 300 / 706),
    "large": (lambda: resized(RETINA, 4000, 4000), 4000 / 706),
    "squashed": (lambda: resized(RETINA, 706, 480), (480 / 706) ** 0.5),
    "cut by the frame": (lambda: RETINA[110:-110], 1),
    "cut on all sides": (lambda: RETINA[60:-60, 60:-60], 1),
    "cut by bars": (lambda: padded(RETINA[70:-70], 60, 0), 1),
    "wide margins": (lambda: padded(RETINA, 500, 0), 1),
    "on a white page": (lambda: padded(padded(RETINA, 20, 0), 80, 255), 1),
    "tight on a white page": (lambda: padded(RETINA[70:-70], 80, 255), 1),
    "white surround": (lambda: surrounded(255), 1),
    "noisy surround": (lambda: surrounded(np.random.default_rng(0).normal(30, 4, RETINA.shape)), 1),
    "film": (
        lambda: np.pad(
            surrounded(np.linspace(0.3, 1.3, 706)[:, None] * [35, 60, 40])[40:-40], ((30, 30), (0, 0), (0, 0))
        ),
        1,
    ),
    "lettering": (lettered, 1),
    "dark": (lambda: as_jpeg(RETINA // 5), 1),
    "in shadow": (lambda: (RETINA * np.linspace(0, 1, 706)[:, None] ** 1.5).astype(np.uint8), 1),
    "grey": (lambda: RETINA[..., 1], 1),
    "16 bits": (lambda: RETINA.astype(np.uint16) * 200, 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_field_is_found(form):
    make, zoom = FORMS[form]
    assert find_field(make()).diameter == pytest.approx(DIAMETER * zoom, rel=0.02)


@pytest.mark.parametrize(
    "image",
    [
        RETINA[150:550, 150:550],
        RETINA[230:430, 60:260],
        data.camera(),
        data.astronaut(),
        np.zeros((200, 200, 3), np.uint8),
        np.ones((1, 1), np.uint8),
        np.eye(3, 2000, dtype=np.uint8),
        resized(RETINA, 60, 60),
    ],
)
def test_without_a_field_the_message_names_the_way_out(image):
    with pytest.raises(InputError, match=r"no round field.*--field-diameter"):
        find_field(image)


def test_two_eyes_in_one_picture_are_refused():
    with pytest.raises(InputError, match="several fields"):
        find_field(np.hstack([RETINA, RETINA]))


def test_nothing_outside_the_field_on_its_rim_or_in_the_notch_comes_back():
    view = FieldView(find_field(RETINA), RETINA.shape, 920)
    seen = view.to_model(surrounded(255))
    assert seen.shape[:2] == pytest.approx((920, 920), rel=0.01)
    assert not seen[:100, :100].any()
    inside = view.to_image(np.ones(seen.shape[:2])) > 0.5
    assert inside[RADIUS < 0.98 * DIAMETER / 2].all()
    assert not inside[RADIUS > 0.996 * DIAMETER / 2].any()


@pytest.mark.parametrize("diameter", [300, 920])
def test_a_point_comes_back_where_it_was(diameter):
    field, spot = find_field(padded(RETINA, 100, 0)), np.zeros((806, 906), np.uint8)
    spot[200:210, 600:610] = 255
    view = FieldView(field, spot.shape, diameter)
    seen = view.to_model(spot) / 255
    assert np.argwhere(view.to_image(seen) > 0.5).mean(0) == pytest.approx([204.5, 604.5], abs=0.3)
    assert view.positions_in_image(np.argwhere(seen > 0.5).mean(0) + 0.5) == pytest.approx(
        [205, 605], abs=1.5
    )


def test_a_crop_is_seen_whole_at_the_given_scale():
    view = FieldView(whole_frame(RETINA[:200, :300], 460), (200, 300), 920)
    assert view.to_model(np.ones((200, 300), np.uint8)).tolist() == np.ones((400, 600)).tolist()
    assert (view.to_image(np.ones((400, 600))) > 0.5).all()


@pytest.mark.parametrize("diameter", [-5, 250, 1e9, float("nan")])
def test_an_impossible_diameter_is_refused(diameter):
    with pytest.raises(InputError, match="does not suit"):
        whole_frame(RETINA[:200, :300], diameter)


@pytest.mark.parametrize("width", [9, 10, 13, 24])
def test_a_shrunk_vessel_comes_back_as_wide_as_it_was(width):
    rows, columns = np.indices((400, 400))
    vessel = np.abs(0.6 * rows - 0.8 * columns + 40.3) < width / 2
    view = FieldView(whole_frame(vessel, 400), vessel.shape, 125)
    shares = view.shares_to_model(vessel)
    assert shares.mean() == pytest.approx(vessel.mean(), rel=0.05)
    mask, added = view.mask_to_image(shares > 0.5, shares)
    assert mask.sum() == pytest.approx(vessel.sum(), rel=0.02)
    assert (mask != (view.to_image(shares) > 0.5)).sum() < 0.01 * mask.sum()
    assert not added.any()


@pytest.mark.parametrize("side", [170, 333, 1000])
def test_enlarging_keeps_bridges_and_leaves_dropped_islands_out(side):
    probabilities = np.zeros((100, 100), np.float32)
    probabilities[8:12, 5:21] = probabilities[58:62, 69:95] = 0.9
    connected = probabilities > 0.5
    bridge = np.arange(11, 59), np.arange(21, 69)
    probabilities[bridge], connected[bridge] = 0.2, True
    probabilities[80:83, 10:13] = 0.8
    view = FieldView(whole_frame(np.zeros((side, side)), side), (side, side), 100)
    mask, added = view.mask_to_image(connected, probabilities)
    assert label(mask).max() == 1
    assert not ndimage.binary_erosion(added).any()
    assert added.any(1).sum() == pytest.approx(0.48 * side, rel=0.05)
