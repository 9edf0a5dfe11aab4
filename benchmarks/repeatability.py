"""How well each column of images.csv survives harmless changes to a photograph: docs/measurement.md's table.

python benchmarks/repeatability.py               prints the table from benchmarks/scores
python benchmarks/repeatability.py --measure     first runs `swinmamba predict --measure` on 192 pictures

They are 30 photographs of IDRiD's centres/test, on which nothing is trained, as they are and after each of
five changes; and HRF's six held-out photographs at two sizes. The last columns are from `agreement.py`.
"""

import argparse
import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import agreement
import numpy as np
from held_out import SCORES, Record, markdown_table, read_records, write_records
from PIL import Image, ImageOps
from public_data import data_folder, photographs

from nnunetv2_swinmamba.cli import main as swinmamba
from nnunetv2_swinmamba.vessels.features import columns_of

FILE = SCORES / "repeatability.csv"
PHOTOGRAPHS = 30
CHANGES = ("jpeg", "shrunk", "turned", "mirrored", "darkened")
_TURN = 10  # degrees, anticlockwise
_SMALL_WIDTH = 1024
_NO_NUMBERS = ("unit", "pixel_size", "pixel_size_from", "cause")
_EYES = {"left": 0, "right": 1}


class Version(NamedTuple):
    picture: Image.Image
    pixel_size: float = 1  # in the original's pixels


def versions_of(picture: Image.Image) -> dict[str, Version]:
    return {
        "original": Version(picture),
        "jpeg": Version(picture),  # it is saved as one
        "shrunk": shrunk(picture, 0.7),
        "turned": Version(picture.rotate(_TURN, Image.Resampling.BICUBIC, expand=True)),
        "mirrored": Version(ImageOps.mirror(picture)),
        "darkened": Version(picture.point(lambda value: round(0.8 * value))),
    }


def shrunk(picture: Image.Image, share: float) -> Version:
    small = ImageOps.scale(picture, share, Image.Resampling.LANCZOS)
    return Version(small, picture.width / small.width)


def pictures() -> Iterator[tuple[str, dict[str, Version]]]:
    for file in sorted(data_folder("IDRiD").glob("centres/test/*.jpg"))[:PHOTOGRAPHS]:
        yield file.stem, versions_of(Image.open(file))
    for example in photographs("HRF", held_out=True):
        large = Image.open(example.image_file)
        yield example.name, {"large": Version(large), "small": shrunk(large, _SMALL_WIDTH / large.width)}


def predicted(model: str, work: Path) -> dict[str, dict[str, Record]]:
    """Each change's numbers for each photograph."""
    (work / "in").mkdir()
    sizes = {}
    for name, versions in pictures():
        for change, (picture, pixel_size) in versions.items():
            ending = "jpg" if change == "jpeg" else "bmp"
            picture.save(work / "in" / f"{name}-{change}.{ending}", quality=80)
            sizes[f"{name}-{change}"] = pixel_size, complex(*picture.size)
    table = [{"image": image, "pixel_size": pixel_size} for image, (pixel_size, _) in sizes.items()]
    write_records(work / "sizes.csv", table)
    options = ["-m", model, "-o", str(work / "out"), "--measure", "--pixel-size", str(work / "sizes.csv")]
    swinmamba(["predict", str(work / "in"), *options], standalone_mode=False)
    rows: dict[str, dict[str, Record]] = {}
    with (work / "out" / "images.csv").open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            name, change = row["image"].split("-")
            rows.setdefault(change, {})[name] = as_in_the_original(row, change, *sizes[row["image"]])
    return rows


def as_in_the_original(row: Record, change: str, pixel_size: float, size: complex) -> Record:
    """The row's numbers, NaN where empty. Places are from the original's centre, in its pixels."""
    columns = [column for column in columns_of("images", row) if column not in _NO_NUMBERS]
    numbers = {column: float(_EYES.get(row[column], row[column] or "nan")) for column in columns}
    if change == "mirrored" and "eye" in numbers:
        numbers["eye"] = 1 - numbers["eye"]
    for part in ("disc", "fovea") if "disc_row" in numbers else ():
        place = (
            complex(numbers[f"{part}_column"], numbers[f"{part}_row"]) + (1 + 1j - size) / 2
        ) * pixel_size
        place = {"mirrored": -place.conjugate(), "turned": place * np.exp(1j * np.radians(_TURN))}.get(
            change, place
        )
        numbers |= {f"{part}_column": place.real, f"{part}_row": place.imag}
    return numbers


def intraclass_correlation(ratings: np.ndarray) -> float:
    """Shrout and Fleiss's ICC(2,1) of (images, raters)."""
    images, raters = ratings.shape
    between_images = raters * ratings.mean(1).var(ddof=1)
    between_raters = images * ratings.mean(0).var(ddof=1)
    residuals = ratings - ratings.mean(1, keepdims=True) - ratings.mean(0) + ratings.mean()
    error = (residuals**2).sum() / ((images - 1) * (raters - 1))
    total = between_images + (raters - 1) * error + raters * (between_raters - error) / images
    return (between_images - error) / total if total else np.nan


def scores(rows: dict[str, dict[str, Record]]) -> Iterator[Record]:
    def ratings(number: str, *changes: str) -> np.ndarray:
        """Of the photographs that have it in all these versions."""
        values = np.array([[rows[change][name][number] for change in changes] for name in rows[changes[0]]])
        return values[np.isfinite(values).all(1)]

    for number in next(iter(rows["original"].values())):
        all_six = ratings(number, "original", *CHANGES)
        large, small = ratings(number, "large", "small").T
        is_size = number != "eye" and not number.endswith(("_row", "_column"))
        figures = {
            "all": intraclass_correlation(all_six),
            **{change: intraclass_correlation(ratings(number, "original", change)) for change in CHANGES},
            "spread": 100 * np.sqrt(all_six.var(1, ddof=1).mean()) / all_six.mean() if is_size else np.nan,
            "sizes": 100 * abs(small / large - 1).mean() if is_size else np.nan,
            "sizes_most": 100 * abs(small / large - 1).max(initial=0) if is_size else np.nan,
        }
        yield {"number": number, "photographs": len(all_six)} | {
            name: round(value, 3) for name, value in figures.items()
        }


def table(records: list[Record]) -> str:
    errors = agreement.errors_by_number()
    rows = []
    for each in records:
        lowest = min(float(each[change]) for change in CHANGES)
        cells = [f"{float(each['all']):.2f}", f"{lowest:.2f}", f"{float(each['sizes']):.1f}", "", ""]
        if (error := errors.get(each["number"])) is not None:
            cells[-2:] = f"{error.mean():+.0f}", f"{abs(error).mean():.0f}"
        rows.append([f"`{each['number']}`", *(cell.replace("nan", "") for cell in cells)])
    return markdown_table(["", "ICC", "worst", "sizes, %", "bias, %", "error, %"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--measure", action="store_true")
    parser.add_argument("--model", default="fundus")
    arguments = parser.parse_args()
    if arguments.measure:
        with tempfile.TemporaryDirectory() as work:
            write_records(FILE, list(scores(predicted(arguments.model, Path(work)))))
    print(table(read_records(FILE)))


if __name__ == "__main__":
    main()
