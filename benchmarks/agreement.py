"""The numbers from `fundus`'s masks beside those from HRF's expert masks, on the held-out photographs.

python benchmarks/agreement.py               prints the table from benchmarks/scores
python benchmarks/agreement.py --measure     first predicts and measures HRF in SWINMAMBA_DATA

HRF has no discs, so both take the model's disc, field and gradable area.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from held_out import SCORES, Record, markdown_table, read_records, write_records

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import photographs, vessel_classes

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.polygons import polygon_mask
from nnunetv2_swinmamba.vessels.measurement import measure_vessels

FILE = SCORES / "agreement.csv"
_SHARED = ("field_area", "gradable", "disc_", "fovea_")


def measure(model: str) -> Iterator[Record]:
    segmenter = Segmenter.load(model)
    for example in photographs("HRF", held_out=True):
        image = example.image()
        (finding,) = segmenter.examine([image])
        field = polygon_mask(finding.view.field.outline, finding.mask.shape, finding.view.field.rim)
        anatomy = segmenter.anatomy(image, finding)
        ours = measure_vessels(finding.mask, None, field, finding.added, anatomy=anatomy).image
        anatomy = replace(anatomy, artery_vein=vessel_classes(example.image_file))
        experts = measure_vessels(example.label(), None, field, None, anatomy=anatomy).image
        for number, value in experts.items():
            if isinstance(value, int | float) and not number.startswith(_SHARED):
                yield {"image": example.name, "number": number, "experts": value, "model": ours.get(number)}


def errors_by_number() -> dict[str, np.ndarray]:
    """In per cent of the experts' value, for each photograph in which the model gave one."""
    errors: dict[str, list[float]] = {}
    for each in read_records(FILE):
        if each["model"]:
            errors.setdefault(each["number"], []).append(float(each["model"]) / float(each["experts"]) - 1)
    return {number: 100 * np.array(values) for number, values in errors.items()}


def table(errors: dict[str, np.ndarray]) -> str:
    rows = (
        [f"`{number}`", str(len(each)), f"{each.mean():+.1f}", f"{abs(each).mean():.1f}"]
        for number, each in errors.items()
    )
    return markdown_table(["", "photographs", "bias, %", "mean error, %"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--measure", action="store_true")
    parser.add_argument("--model", default="fundus")
    arguments = parser.parse_args()
    if arguments.measure:
        write_records(FILE, list(measure(arguments.model)))
    print(table(errors_by_number()))


if __name__ == "__main__":
    main()
