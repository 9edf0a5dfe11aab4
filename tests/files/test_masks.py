import numpy as np
import pytest
from PIL import Image
from saved_forms import GREY_PICTURE, grey_picture, pillow, vessel_mask, with_palette

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.masks import mask_in, read_field_of_view, read_mask

MASK = vessel_mask()
WHITE_ON_BLACK = MASK * np.uint8(255)


def painted(vessel, ground):
    return np.array([ground, vessel], np.uint8)[MASK.astype(int)]


MASK_FORMS = {
    name: lambda path, save=save: save(path, WHITE_ON_BLACK) for name, save in GREY_PICTURE.items()
} | {
    "zero and one.png": lambda path: pillow(path, painted(1, 0)),
    "zero and one rgb.png": lambda path: pillow(path, painted(1, 0), "RGB"),
    "zero and one 16.png": lambda path: pillow(path, MASK.astype(np.uint16)),
    "1 bit.png": lambda path: pillow(path, MASK),
    "1 bit.pbm": lambda path: pillow(path, MASK),
    "fax.tif": lambda path: pillow(path, MASK, compression="group4"),
    "greys 3 and 253.gif": lambda path: with_palette(path, MASK, [3] * 3 + [253] * 3),
    "white first.png": lambda path: with_palette(path, ~MASK, [255] * 3 + [0] * 3),
    "dark red palette.png": lambda path: with_palette(path, MASK, [0, 0, 0, 128, 0, 0], transparency=0),
    "blue.png": lambda path: pillow(path, painted((0, 0, 255), (0, 0, 0))),
    "viridis.png": lambda path: pillow(path, painted((253, 231, 37), (68, 1, 84))),
    "red on white.png": lambda path: pillow(path, painted((255, 0, 0), (255, 255, 255))),
    "black on clear.png": lambda path: pillow(path, painted((0, 0, 0, 255), (0, 0, 0, 0))),
    "clear on black.png": lambda path: pillow(path, painted((255, 255, 255, 0), (0, 0, 0, 255))),
    "black on white.png": lambda path: pillow(path, painted(0, 255)),
    "black on white 1 bit.png": lambda path: pillow(path, ~MASK),
    "black on white fax.tif": lambda path: pillow(path, ~MASK, compression="group4"),
    "black on white.jpg": lambda path: pillow(path, painted(0, 255), quality=75),
    "navy on white.png": lambda path: pillow(path, painted((0, 0, 60), (255, 255, 255))),
    "zero alpha.png": lambda path: pillow(path, painted((255, 255, 255, 0), (0, 0, 0, 0))),
    "lossy.jpg": lambda path: pillow(path, WHITE_ON_BLACK, quality=75),
    "nearly lossless.jpg": lambda path: pillow(path, WHITE_ON_BLACK, quality=100),
    "lossy rgb.jpg": lambda path: pillow(path, WHITE_ON_BLACK, "RGB", quality=75),
    "lossy cmyk.jpg": lambda path: pillow(path, WHITE_ON_BLACK, "CMYK", quality=75),
    "lossy green.jpg": lambda path: pillow(path, painted((0, 255, 0), (0, 0, 0)), quality=90),
}


@pytest.mark.parametrize("name", MASK_FORMS)
def test_every_form_of_a_mask_reads_as_the_clean_one(tmp_path, name):
    MASK_FORMS[name](tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), MASK, strict=True)


def assert_cut_at_mid_range(path, label):
    for method in (Image.Resampling.BOX, Image.Resampling.BILINEAR, Image.Resampling.LANCZOS):
        for factor in (0.5, 0.73, 2):
            soft = np.array(label.resize([int(side * factor) for side in label.size], method))
            np.testing.assert_array_equal(read_mask(pillow(path, soft)), soft > 127)


def test_soft_edges_are_cut_at_mid_range(tmp_path):
    assert_cut_at_mid_range(tmp_path / "a.bmp", Image.fromarray(WHITE_ON_BLACK))


@pytest.mark.parametrize("name", ["CHASEDB1/Image_05R_1stHO.png", "DCA1/Database_134_Angiograms/73_gt.pgm"])
def test_soft_edges_of_real_labels_are_not_taken_for_classes(tmp_path, real_data, name):
    with Image.open(real_data / name) as label:
        assert_cut_at_mid_range(tmp_path / "a.bmp", label.convert("L"))


@pytest.mark.parametrize(("value", "expected"), [(0, False), (3, False), (1, True)])
def test_a_mask_of_one_value(tmp_path, value, expected):
    assert np.all(read_mask(pillow(tmp_path / "a.png", painted(value, value))) == expected)


@pytest.mark.parametrize("region", [np.s_[26:38, 4:18], np.s_[34, 2:32]], ids=["patch", "thin line"])
@pytest.mark.parametrize(
    ("ground", "second", "vessel"),
    [(0, 1, 2), (0, 100, 255), (0, 128, 255), (0, 2, 255), ((0, 0, 0), (0, 0, 255), (255, 0, 0))],
)
def test_several_classes_are_refused_with_their_values(tmp_path, ground, second, vessel, region):
    classes = painted(vessel, ground)
    classes[region] = second
    with pytest.raises(InputError, match=r"a\.png: is not a mask") as refusal:
        read_mask(pillow(tmp_path / "a.png", classes))
    assert all(str(value) in str(refusal.value).partition("values")[2] for value in (ground, second, vessel))


def test_a_class_shows_through_jpeg(tmp_path):
    classes = WHITE_ON_BLACK.copy()
    classes[24:40, 0:20] = 100
    with pytest.raises(InputError, match="100"):
        read_mask(pillow(tmp_path / "a.jpg", classes, quality=90))


def test_a_picture_is_not_a_mask(tmp_path):
    with pytest.raises(InputError, match="is not a mask"):
        read_mask(pillow(tmp_path / "a.png", grey_picture()))


def test_an_empty_transparent_layer_holds_no_vessel(tmp_path):
    assert not read_mask(pillow(tmp_path / "a.png", painted((255, 255, 255, 0), (255, 255, 255, 0)))).any()


DISTANCE = np.hypot(*(np.indices((60, 60)) - 29.5))


@pytest.mark.parametrize(
    "bright",
    [DISTANCE < 29, DISTANCE < 38, DISTANCE < 99, DISTANCE % 10 > 4],
    ids=["disc", "cut disc", "white", "dense"],
)
def test_a_mostly_bright_mask_that_is_not_dark_on_white_is_refused_unless_it_holds_class_numbers(
    tmp_path, bright
):
    with pytest.raises(InputError, match=r"a\.png: is \d+% bright"):
        read_mask(pillow(tmp_path / "a.png", bright))
    np.testing.assert_array_equal(read_mask(pillow(tmp_path / "a.png", bright.astype(np.uint8))), bright)


def test_a_field_of_view_is_its_bright_part(tmp_path):
    for inside in (DISTANCE < 29, DISTANCE < 99):
        np.testing.assert_array_equal(read_field_of_view(pillow(tmp_path / "a.png", inside)), inside)
    with pytest.raises(InputError, match="dark on white"):
        read_field_of_view(pillow(tmp_path / "a.png", DISTANCE > 29))


def test_strokes_of_a_label_editor_are_named_even_along_a_vessels_edge(tmp_path):
    mask = np.zeros((40, 40), np.uint8)
    mask[10:15] = 255
    mask[15] = 1
    Image.fromarray(mask).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="strokes of the value 1"):
        read_mask(tmp_path / "a.png")


@pytest.mark.parametrize("paint", [(1, 1, 1, 255), (7, 7, 7, 255), (0, 0, 200, 255)])
def test_any_stroke_in_a_mask_of_ours_is_vessel_and_what_is_erased_is_not(paint):
    frame = np.full((40, 40, 4), (0, 0, 0, 255), np.uint8)
    frame[5:35] = 255
    frame[0, :3] = paint
    frame[20, :, 3] = 0
    expected = np.zeros((40, 40), bool)
    expected[5:20] = expected[21:35] = expected[0, :3] = True
    assert np.array_equal(mask_in(frame, is_ours=True), expected)
