"""Draws the README's picture: python benchmarks/picture.py docs/modalities.jpg"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import arcade, rossa

from nnunetv2_swinmamba import Segmenter, measure
from nnunetv2_swinmamba.inference.drawing import overlay
from nnunetv2_swinmamba.vessels import outputs

SIDE = 480


def centre_lines(model: str, image: np.ndarray) -> Image.Image:
    """Without the image, which is not ours to show."""
    mask = Segmenter.load(model)(image)
    return Image.open(
        io.BytesIO(outputs.saved_files({"vessel": measure(mask)}, mask, None, "")[outputs.PICTURES])
    )


def main() -> None:
    (finding,) = Segmenter.load("fundus").examine([data.retina()])
    panels = [
        Image.fromarray(overlay(data.retina(), finding.mask, finding.added)),
        centre_lines("octa", rossa("test")[0].image()),
        centre_lines("coronary", arcade("val")[0].image()),
    ]
    resized = [
        np.pad(panel.resize((SIDE, SIDE), Image.Resampling.LANCZOS), ((8, 8), (8, 8), (0, 0)))
        for panel in panels
    ]
    Image.fromarray(np.hstack(resized)).save(sys.argv[1], quality=88)


if __name__ == "__main__":
    main()
