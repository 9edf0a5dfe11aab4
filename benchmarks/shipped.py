"""The shipped models on images that they never saw, with the defaults of `swinmamba predict`.

python benchmarks/shipped.py fundus|octa|coronary              prints the card's table from benchmarks/scores
python benchmarks/shipped.py fundus|octa|coronary --measure    first scores the images in SWINMAMBA_DATA
python benchmarks/shipped.py fundus-without-HRF --measure --model WORK/fundus-without-HRF

Other devices are simulated from some of the first set's images.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from devices import AS_TAKEN, DEVICES
from held_out import SCORES, Case, Record, markdown_table, read_records, record, scores_of, write_records
from scipy.stats import spearmanr
from skimage.morphology import skeletonize

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import HELD_OUT, Example, arcade, dca1, photographs, rossa

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.errors import WrongKindError

_MOST_SIMULATED = 20
# Each set's images. The recipe was chosen on the other half of HRF.
SETS = {
    "fundus": lambda: {name: photographs(name, held_out=True) for name in HELD_OUT},
    "fundus-without-HRF": lambda: {"HRF": photographs("HRF")[1::2]},
    "octa": lambda: {"ROSSA": rossa("test")},
    "coronary": lambda: {"DCA1": dca1(tuning=False), "ARCADE's `val`": arcade("val")[::2]},
}
OPTIONS = {"`--no-connect`": {"connect": False}}


def scored(segmenter: Segmenter, name: str, image: np.ndarray, label: np.ndarray, row: str) -> Record:
    try:
        (finding,) = segmenter.examine([image])
    except WrongKindError:
        print(f"{name}, {row}: refused, so scored with --force")
        (finding,) = segmenter.examine([image], force=True)
    facts = {
        "covered": round(finding.mask[skeletonize(label)].mean(), 4),  # of the true centre line
        "confidence": round(finding.confidence, 4),
        "doubts": "; ".join(finding.doubts),
    }
    return record(Case(name, name, image, label), finding.mask, row=row) | facts


def measure(name: str, model: str, sets: dict[str, list[Example]]) -> Iterator[Record]:
    default = Segmenter.load(model)
    others = {row: Segmenter.load(model, **options) for row, options in OPTIONS.items() if name in DEVICES}
    for number, (title, examples) in enumerate(sets.items()):
        simulated = [] if number else examples[:: -(-len(examples) // _MOST_SIMULATED)]
        for example in examples:
            image, label = example.image(), example.label()
            first = scored(default, example.name, image, label, title)
            yield first
            for row, segmenter in others.items() if not number else ():
                yield scored(segmenter, example.name, image, label, row)
            if example in simulated and name in DEVICES:
                if len(simulated) < len(examples):
                    yield first | {"row": f"some of them, {AS_TAKEN}"}
                for row, device in DEVICES[name].items():
                    yield scored(default, example.name, *device(image, label), row)


def table(name: str) -> str:
    records, rows = read_records(SCORES / f"shipped-{name}.csv"), []
    for row in dict.fromkeys(each["row"] for each in records):
        own = [each for each in records if each["row"] == row]
        means = (f"{mean:.3f}" for mean in scores_of(own).mean(0))
        covered, confidence = (
            np.mean([float(each[key]) for each in own]) for key in ("covered", "confidence")
        )
        doubtful = sum(bool(each["doubts"]) for each in own)
        rows.append([row, str(len(own)), *means, f"{covered:.3f}", f"{confidence:.2f}", str(doubtful)])
    distinct = [each for each in records if each["row"] not in OPTIONS and AS_TAKEN not in each["row"]]
    agreement = spearmanr(
        *([float(each[key]) for each in distinct] for key in ("confidence", "dice"))
    ).statistic
    header = ["", "images", "Dice", "clDice", "reach", "centre line covered", "confidence", "doubtful"]
    sentence = f"Over these images, Spearman's correlation of confidence with Dice is {agreement:.2f}."
    return f"{markdown_table(header, rows)}\n\n{sentence}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=SETS)
    parser.add_argument("--measure", action="store_true")
    parser.add_argument("--model", help="another model to score in its place")
    arguments = parser.parse_args()
    if arguments.measure:
        records = measure(arguments.name, arguments.model or arguments.name, SETS[arguments.name]())
        write_records(SCORES / f"shipped-{arguments.name}.csv", list(records))
    print(table(arguments.name))


if __name__ == "__main__":
    main()
