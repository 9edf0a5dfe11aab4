"""Draws the pictures of the README and docs/, from what the commands write.

SWINMAMBA_DATA=data python benchmarks/picture.py               all of them
SWINMAMBA_DATA=data python benchmarks/picture.py --shipped     without the one that trains a model

The images of ROSSA and ARCADE are not ours to show, so only the models' masks of them are.
"""

import argparse
import csv
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import font_manager
from narrowings import sites, with_plaque
from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import arcade, rossa

from nnunetv2_swinmamba.cli import main as command_line

DOCS = Path(__file__).parents[1] / "docs"
STENOSIS = 55  # per cent, drawn into the frame
PIXEL_SIZE = 0.25  # millimetres. ARCADE gives none.
SCAN_SIZE = 6  # millimetres. Nor does ROSSA.
# In pixels.
_HEIGHT = 400
_GAP = 10
_CAPTION = 30
_LETTERS = 15
_WINDOWS = (1000, 600)


class Panel(NamedTuple):
    picture: Image.Image
    caption: str = ""


def swinmamba(*arguments: object) -> None:
    command_line(list(map(str, arguments)), standalone_mode=False)


def picture_in(folder: Path) -> Image.Image:
    (file,) = folder.iterdir()
    return Image.open(file).convert("RGB")


def cells(results: Path, **labels: str) -> str:
    """Those columns of the first row of images.csv that the model has filled."""
    with (results / "images.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    return ", ".join(label.format(row[column]) for column, label in labels.items() if row.get(column))


def photograph(work: Path) -> list[Panel]:
    Image.fromarray(data.retina()).save(work / "retina.png")
    out = work / "photograph"
    predict = "predict", work / "retina.png", "-m", "fundus", "-o", out, "--measure", "--windows"
    swinmamba(*predict)
    if (out / "disc").exists():
        swinmamba(*predict, "--pixel-size", "disc")
    equivalents = cells(out, crae="CRAE {:.3f} mm", crve="CRVE {:.3f} mm", avr="AVR {:.2f}")
    shape = cells(out, density="density {:.3f}", fractal_dimension="fractal dimension {:.2f}")
    return [Panel(picture_in(out / "overlays"), equivalents), Panel(picture_in(out / "centre_lines"), shape)]


def scan(work: Path) -> list[Panel]:
    """As predicted, and after a corner of the mask is erased."""
    out = work / "scan"
    options = "--measure", "--scan-size", SCAN_SIZE, "--overlays", "none"

    def predicted() -> Panel:
        swinmamba("predict", rossa("test")[0].image_file, "-m", "octa", "-o", out, *options)
        caption = cells(out, status="{}", density="density {:.3f}", faz_area="avascular zone {:.2f} mm²")
        return Panel(picture_in(out / "previews"), caption)

    before = predicted()
    (file,) = (out / "masks").iterdir()
    mask = Image.open(file)
    ImageDraw.Draw(mask).circle((mask.width, 0), mask.width / 3, fill=0)
    mask.save(file)
    return [before, predicted()]


def stenosis(work: Path) -> list[Panel]:
    _, image, points, tube = next(sites(arcade("val")))
    frame = work / "frame.png"
    Image.fromarray(with_plaque(image, points, tube, STENOSIS, np.random.default_rng(0))).save(frame)
    swinmamba("predict", frame, "-m", "coronary", "-o", work / "frame", "--pixel-size", PIXEL_SIZE)
    frame.unlink()  # or the plot would show it
    start, end = (f"{row:.0f},{column:.0f}" for row, column in points[[0, -1]])
    swinmamba("profile", work / "frame/masks/frame.png", "--from", start, "--to", end, "-o", work / "lesion")
    return [Panel(Image.open(work / "lesion/profile.png").convert("RGB"))]


def errors(work: Path) -> list[Panel]:
    swinmamba("demo", work / "demo")
    return [Panel(Image.open(work / "demo/demo.png").convert("RGB"))]


def side_by_side(panels: Sequence[Panel], height: int = _HEIGHT) -> Image.Image:
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), _LETTERS)
    widths = [round(height * panel.picture.width / panel.picture.height) for panel in panels]
    below = _CAPTION if any(panel.caption for panel in panels) else 0
    row = Image.new("RGB", (sum(widths) + _GAP * (len(panels) - 1), height + below), "white")
    left = 0
    for panel, width in zip(panels, widths, strict=True):
        row.paste(panel.picture.resize((width, height), Image.Resampling.LANCZOS), (left, 0))
        ImageDraw.Draw(row).text((left + width / 2, height + below / 2), panel.caption, "black", font, "mm")
        left += width + _GAP
    return row


def save(picture: Image.Image, name: str) -> None:
    picture.save(DOCS / name, quality=75, subsampling="4:4:4", optimize=True)  # thin lines keep their colour


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shipped", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        of_photograph = photograph(work)
        of_scan = scan(work)
        of_stenosis = stenosis(work)
        save(side_by_side([of_photograph[0], of_scan[0], *of_stenosis]), "modalities.jpg")
        save(side_by_side(of_photograph), "guides/cohort.jpg")
        save(ImageOps.fit(picture_in(work / "photograph/windows"), _WINDOWS), "windows.jpg")
        save(side_by_side(of_scan), "guides/correcting.jpg")
        save(side_by_side(of_stenosis), "guides/stenosis.jpg")
        if not arguments.shipped:
            save(side_by_side(errors(work), height=280), "guides/paper.jpg")


if __name__ == "__main__":
    main()
