"""CRAE, CRVE and AVR: `fundus`'s against those from HRF's expert masks, and ours against PVBM's.

python benchmarks/equivalents.py               prints both from benchmarks/scores
python benchmarks/equivalents.py --measure     first measures the expert masks with both; needs `pvbm` 3.0

`agreement.py --measure` makes the first table's scores.
"""

import argparse
import sys
import time
from collections.abc import Iterator

import agreement
import numpy as np
from held_out import SCORES, Record, read_records, write_records
from public_data import photographs, vessel_classes
from skimage.morphology import skeletonize

from nnunetv2_swinmamba.vessels.anatomy import ARTERY, UNSURE, VEIN, Anatomy
from nnunetv2_swinmamba.vessels.measurement import measure_vessels

FILE = SCORES / "equivalents-pvbm.csv"
NUMBERS = ("crae", "crve", "avr")
# Model-labelled rows and columns. Both programs get the same circle, so a rough one does.
_DISCS = {
    "01_dr": (1176, 904), "02_dr": (1136, 2704), "03_dr": (1064, 928), "08_dr": (1128, 2624),
    "13_dr": (1264, 2664), "01_h": (1136, 2600), "02_h": (1080, 1048), "03_h": (1136, 2640),
    "06_h": (1112, 1000), "10_h": (1112, 920),
}  # fmt: skip
_RADIUS = 190
_HALF_SIDE = 600  # of the square round the disc that both get: PVBM is slow on the whole photograph


def of_pvbm(classes: np.ndarray, radii: np.ndarray) -> tuple[float, float]:
    """As its README shows. `radii` is each pixel's distance from the disc's centre, in the disc's radii."""
    from PVBM.CentralRetinalAnalysis import CREVBMs

    zone = (radii > 2) & (radii <= 3)
    found = {}
    for number in (ARTERY, VEIN):
        vessels = np.isin(classes, (number, UNSURE))
        masks = (vessels * zone).astype(float), (skeletonize(vessels) * zone).astype(float)
        found |= CREVBMs().compute_central_retinal_equivalents(
            *masks, _HALF_SIDE, _HALF_SIDE, _RADIUS, artery=number == ARTERY
        )[0]
    return found["craek"], found["crvek"]


def measure() -> Iterator[Record]:
    sys.setrecursionlimit(100_000)  # PVBM recurses for each pixel of a centre line
    radii = np.hypot(*(np.indices((2 * _HALF_SIDE,) * 2) - _HALF_SIDE)) / _RADIUS
    for example in photographs("HRF"):
        if centre := _DISCS.get(example.image_file.stem):
            square = tuple(slice(place - _HALF_SIDE, place + _HALF_SIDE) for place in centre)
            classes = vessel_classes(example.image_file)[square]
            for _ in range(2):  # the first call also loads the compiled loops
                start = time.process_time()
                ours = measure_vessels(classes > 0, None, None, None, anatomy=Anatomy(classes, radii < 1))
            between = time.process_time()
            crae, crve = of_pvbm(classes, radii)
            peers = crae, crve, crae / crve, time.process_time() - between
            yield {
                "image": example.name,
                **{number: ours.image[number] for number in NUMBERS},
                "seconds": round(between - start, 4),
                **{f"pvbm_{n}": round(each, 4) for n, each in zip((*NUMBERS, "seconds"), peers, strict=True)},
            }


def comparison(records: list[Record]) -> Iterator[str]:
    for number in (*NUMBERS, "seconds"):
        ours, peers = np.array([[each[number], each[f"pvbm_{number}"]] for each in records], float).T
        correlation = "" if number == "seconds" else f", correlation {np.corrcoef(ours, peers)[0, 1]:.3f}"
        yield f"{number}: ours {ours.mean():.3g}, PVBM's {peers.mean():.3g}{correlation}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--measure", action="store_true")
    if parser.parse_args().measure:
        write_records(FILE, list(measure()))
    print(*comparison(read_records(FILE)), sep="\n")
    errors = agreement.errors_by_number()
    print(agreement.table({number: errors[number] for number in NUMBERS if number in errors}))


if __name__ == "__main__":
    main()
