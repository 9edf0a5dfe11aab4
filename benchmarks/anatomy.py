"""The disc, the fovea, arteries and veins, and the avascular zone, on images that their networks never saw.

python benchmarks/anatomy.py                          prints the table from benchmarks/scores
python benchmarks/anatomy.py disc arteries            first scores the shipped `fundus` on SWINMAMBA_DATA
python benchmarks/anatomy.py without-HRF --work WORK  the first stage of recipes/artery_vein.py
python benchmarks/anatomy.py zone --work WORK         each fold of recipes/avascular_zone.py
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from held_out import SCORES, Record, markdown_table, read_records, write_records
from PIL import Image
from skimage.morphology import skeletonize

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import (
    ZONE_FOLDS,
    Example,
    avascular_zones,
    idrid_centres,
    idrid_discs,
    photographs,
    vessel_classes,
)

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.models.loading import load_model
from nnunetv2_swinmamba.vessels.anatomy import ARTERY, VEIN, Layer

IDRID_DISC = 131  # pixels: the median diameter of the experts' outlines
SMALL_WIDTH = 565


def dice(mask: np.ndarray, label: np.ndarray) -> float:
    return 2 * np.count_nonzero(mask & label) / (mask.sum() + label.sum())


def result(row: str, image: str, value: float | None) -> Record:
    return {"row": row, "image": image, "value": None if value is None else round(float(value), 4)}


def with_layer(segmenter: Segmenter, layer: Layer, folder: Path) -> Segmenter:
    model = replace(segmenter.model, layers={layer: load_model(folder)})
    return Segmenter(model, segmenter.device, segmenter.options)


def disc(work: Path) -> Iterator[Record]:
    segmenter = Segmenter.load("fundus")
    for example in idrid_discs("test"):
        yield result(
            "the disc, Dice", example.name, dice(segmenter.anatomy(example.image()).disc, example.label())
        )
    for file, _, fovea in idrid_centres("test"):
        found = segmenter.anatomy(file).fovea
        distance = found and np.linalg.norm(found - fovea) / IDRID_DISC
        yield result("the fovea, disc diameters from the experts'", file.stem, distance)


def classed_rightly(
    row: str, segmenter: Segmenter, examples: list[Example], width: int | None = None
) -> Iterator[Record]:
    """Along the experts' centre lines where a vessel was found, the mean of arteries' and veins' shares.

    Unsure counts as wrong.
    """
    for example in examples:
        image = Image.open(example.image_file)
        classes = vessel_classes(example.image_file)
        points = np.argwhere(skeletonize(classes > 0))
        truth = classes[tuple(points.T)]
        zoom = (width or image.width) / image.width
        image = image.resize(
            (round(image.width * zoom), round(image.height * zoom)), Image.Resampling.LANCZOS
        )
        painted = segmenter.anatomy(image).artery_vein
        pixels = np.minimum((points + 0.5) * zoom, np.subtract(painted.shape, 1)).astype(int)
        found = painted[tuple(pixels.T)]
        shares = [np.mean(found[(truth == each) & (found > 0)] == each) for each in (ARTERY, VEIN)]
        yield result(row, example.name, np.mean(shares))


def arteries(work: Path) -> Iterator[Record]:
    segmenter = Segmenter.load("fundus")
    examples = photographs("HRF", held_out=True)
    yield from classed_rightly("artery or vein", segmenter, examples)
    yield from classed_rightly(f"artery or vein, at {SMALL_WIDTH} pixels", segmenter, examples, SMALL_WIDTH)


def without_hrf(work: Path) -> Iterator[Record]:
    segmenter = with_layer(Segmenter.load("fundus"), "artery_vein", work / "artery_vein-without-HRF")
    return classed_rightly("artery or vein, without HRF", segmenter, photographs("HRF")[1::2])


def zone(work: Path) -> Iterator[Record]:
    vessels = Segmenter.load("octa", force=True)
    for fold in range(ZONE_FOLDS):
        segmenter = with_layer(vessels, "avascular_zone", work / f"avascular_zone-fold{fold}")
        for example in avascular_zones()[fold::ZONE_FOLDS]:
            found = segmenter.anatomy(example.image()).avascular_zone
            yield result("the avascular zone, Dice", example.name, dice(found, example.label()))


PARTS = {"disc": disc, "arteries": arteries, "without-HRF": without_hrf, "zone": zone}


def table() -> str:
    records = [record for file in sorted(SCORES.glob("anatomy-*.csv")) for record in read_records(file)]
    rows = []
    for row in dict.fromkeys(each["row"] for each in records):
        cells = [each["value"] for each in records if each["row"] == row]
        values = [float(cell) for cell in cells if cell]
        figures = (f"{figure(values):.3f}" for figure in (np.mean, np.median))
        rows.append([row, str(len(cells)), str(len(cells) - len(values)), *figures])
    return markdown_table(["", "images", "not found", "mean", "median"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--work", type=Path, default=Path("work"))
    arguments = parser.parse_args()
    for part in arguments.parts:
        write_records(SCORES / f"anatomy-{part}.csv", list(PARTS[part](arguments.work)))
    print(table())


if __name__ == "__main__":
    main()
