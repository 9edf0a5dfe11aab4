"""The public sets in SWINMAMBA_DATA, and which of their images the shipped models never train on."""

import csv
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from dataset_conversion.coco import CocoLabels
from dataset_conversion.dca1 import TREES
from dataset_conversion.folds import grouped_folds
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.files.masks import read_mask

# Both eyes of three children, three healthy and three diabetic eyes, and four with macular degeneration.
HELD_OUT = {
    "CHASEDB1": ("Image_04L", "Image_04R", "Image_07L", "Image_07R", "Image_08L", "Image_08R"),
    "HRF": ("02_h", "06_h", "10_h", "03_dr", "08_dr", "13_dr"),
    "FIVES": ("4_A", "18_A", "28_A", "37_A"),
}
ZONE_FOLDS = 4  # a fold of FAZ is every fourth scan


class Example(NamedTuple):
    name: str
    image_file: Path
    label_file: Path
    read_label: Callable[..., np.ndarray] = read_mask

    def image(self) -> np.ndarray:
        return read_image(self.image_file)

    def label(self) -> np.ndarray:
        return self.read_label(self.label_file)


def data_folder(name: str) -> Path:
    if "SWINMAMBA_DATA" not in os.environ:
        raise SystemExit("Set SWINMAMBA_DATA to the folder that holds the data sets.")
    return Path(os.environ["SWINMAMBA_DATA"], name)


def photographs(name: str, held_out: bool | None = None) -> list[Example]:
    """All of a set's, or those that are held out, or the others."""
    folder = data_folder(name)
    images, label = ("*.jpg", "{}_1stHO.png") if name == "CHASEDB1" else ("images/*.jpg", "labels/{}.png")
    return [
        Example(f"{name}_{file.stem}", file, folder / label.format(file.stem))
        for file in sorted(folder.glob(images))
        if held_out in (None, file.stem in HELD_OUT[name])
    ]


def vessel_classes(image_file: Path) -> np.ndarray:
    """For a photograph of HRF or AVRDB: 1 is artery, 2 vein, and 3 a crossing or unsure."""
    return np.asarray(Image.open(image_file.parents[1] / "artery-vein" / f"{image_file.stem}.png"))


def other_photographs(held_out: bool) -> list[Path]:
    """Two more cameras, with real lesions and no labels of widths: a quarter of AVRDB, and some of IDRiD."""
    avrdb = sorted(data_folder("AVRDB").glob("images/*.jpg"))
    idrid = sorted(data_folder("IDRiD").glob(f"discs/{'test' if held_out else 'train'}/images/*.jpg"))
    return avrdb[2::4] + idrid if held_out else avrdb[::4] + idrid[::2]


def idrid_discs(part: str) -> list[Example]:
    return _labelled(data_folder("IDRiD") / "discs" / part)


def idrid_centres(part: str) -> list[tuple[Path, np.ndarray, np.ndarray]]:
    """Each photograph, with the row and column of its disc and of its fovea."""
    folder = data_folder("IDRiD") / "centres"
    return [
        (
            folder / part / row["image"],
            np.array([row["disc_y"], row["disc_x"]], float),
            np.array([row["fovea_y"], row["fovea_x"]], float),
        )
        for row in csv.DictReader((folder / f"{part}.csv").read_text().splitlines())
    ]


def avascular_zones() -> list[Example]:
    """OCT angiograms of another device than ROSSA's, of the superficial and the deep plexus."""
    return _labelled(data_folder("FAZ"))


def macular_scans(held_out: bool) -> list[Path]:
    """Half of them, for the check of a picture's kind."""
    return [each.image_file for each in avascular_zones()[held_out::2]]


def _labelled(folder: Path) -> list[Example]:
    images = sorted(folder.glob("images/*.jpg"))
    return [Example(file.stem, file, folder / "labels" / f"{file.stem}.png") for file in images]


def rossa(part: str) -> list[Example]:
    folder = data_folder("ROSSA") / part
    return [
        Example(f"{part}_{file.stem}", file, folder / "label" / file.name)
        for file in sorted(folder.glob("image/*.png"))
    ]


def arcade(part: str) -> list[Example]:
    folder = data_folder("ARCADE") / "syntax" / part
    labels = CocoLabels(folder / "annotations" / f"{part}.json", ignored_categories=["stenosis"])
    images = {file.stem: file for file in (folder / "images").iterdir()}
    return [
        Example(f"{part}_{path.stem}", images[path.stem], path, labels.read_mask) for path in labels.paths
    ]


def dca1(tuning: bool | None = None) -> list[Example]:
    """No model trains on these. `coronary` was tuned on fold 1 of five, and is reported on the others."""
    files = {file.stem: file for file in data_folder("DCA1").rglob("*.pgm")}
    fold = grouped_folds(TREES, 5)[1]["val"]
    return [
        Example(name, files[name], files[f"{name}_gt"]) for name in TREES if tuning in (None, name in fold)
    ]
