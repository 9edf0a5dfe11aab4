import numpy as np
import pytest
from PIL import Image

from nnunetv2_swinmamba import InputError
from nnunetv2_swinmamba.files.classes import parse_classes, read_classes

LABELS = np.zeros((64, 64), np.uint8)
LABELS[8:24], LABELS[40:56] = 1, 2
COLOURS, NUMBERS = "artery=#ff0000,vein=blue", "artery=1,vein=2"


def painted(ground=(0, 0, 0), first=(255, 0, 0), second=(0, 0, 255)):
    return Image.fromarray(np.array([ground, first, second], np.uint8)[LABELS])


def with_palette():
    picture = Image.fromarray(LABELS)
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
    return picture


@pytest.mark.parametrize(
    ("picture", "ending", "classes"),
    [
        (Image.fromarray(LABELS), "png", NUMBERS),
        (Image.fromarray(LABELS), "png", COLOURS),
        (Image.fromarray(LABELS), "tif", "artery, vein"),
        (Image.fromarray(np.array([0, 255, 128], np.uint8)[LABELS]), "bmp", "artery=255,vein=128"),
        (with_palette(), "png", NUMBERS),
        (with_palette(), "png", COLOURS),
        (painted(), "jpg", COLOURS),
        (painted(ground=(255, 255, 255)), "png", COLOURS),
        (painted((9, 200, 9, 0), (255, 0, 0, 255), (0, 0, 255, 255)), "png", COLOURS),
    ],
)
def test_every_way_to_save_classes_gives_their_numbers(tmp_path, picture, ending, classes):
    picture.save(tmp_path / f"a.{ending}")
    assert np.array_equal(read_classes(tmp_path / f"a.{ending}", parse_classes(classes)), LABELS)


@pytest.mark.parametrize(
    ("picture", "classes", "cause"),
    [
        (painted(second=(0, 255, 0)), COLOURS, "no class: #00ff00"),
        (painted(second=(128, 0, 128)), COLOURS, "no class: #800080"),
        (Image.fromarray(2 * LABELS), NUMBERS, "no class: 4"),
        (painted(), NUMBERS, "in colour"),
    ],
)
def test_a_value_that_no_class_has_is_named(tmp_path, picture, classes, cause):
    picture.save(tmp_path / "a.png")
    with pytest.raises(InputError, match=cause):
        read_classes(tmp_path / "a.png", parse_classes(classes))


@pytest.mark.parametrize(
    "text", ["a=1,a=2", "a=1,b=1", "a=0", "a=1,b=red", "a=reddish", "=1", "background=3"]
)
def test_ambiguous_classes_are_refused(text):
    with pytest.raises(InputError, match="--classes"):
        parse_classes(text)
