"""The public sets in SWINMAMBA_DATA, and which of their images the shipped models never train on."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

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
