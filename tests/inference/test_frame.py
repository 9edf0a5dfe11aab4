import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

from nnunetv2_swinmamba.inference.frame import find_frame
from nnunetv2_swinmamba.workflows.synthetic import generate_angiogram

ANGIOGRAM = generate_angiogram(np.random.default_rng(0), 300)[0]
# Like an OCT angiogram, a third of it is as black as a bar.
SPECKLE = np.random.default_rng(0).normal(25, 60, (900, 900)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("picture", [ANGIOGRAM, SPECKLE])
@pytest.mark.parametrize("ground", ["black", "white", "navy"])
def test_the_picture_is_found_within_bars_and_lettering(picture, ground):
    side = len(picture)
    export = Image.new("RGB", (side + 133, side + 101), ground)
    export.paste(Image.fromarray(picture), (22, 0))
    ImageDraw.Draw(export).text((30, side + 20), "DOE, JANE 1970-01-01", "grey", font_size=side // 14)
    rows, columns = find_frame(np.asarray(export))
    assert (rows.start, rows.stop, columns.start, columns.stop) == (0, side, 22, side + 22)


@pytest.mark.parametrize(
    "image",
    [
        ANGIOGRAM,
        SPECKLE,
        data.camera(),
        np.zeros((50, 50), np.uint8),
        np.eye(3, 900, dtype=np.uint8),
        (ANGIOGRAM < 100) * np.uint8(200),
    ],
)
def test_a_picture_without_margins_stays_whole(image):
    assert image[find_frame(image)].shape == image.shape


def test_a_side_without_a_margin_loses_nothing():
    assert find_frame(np.pad(SPECKLE, ((0, 90), (40, 0)))) == (slice(0, 900), slice(40, 940))
