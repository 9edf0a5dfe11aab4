"""What each option of `swinmamba predict` costs and gains, on the cases that one fold held out.

python benchmarks/predict_options.py ID MODEL FOLD [--defaults-only] [--csv FILE]
"""

import argparse
import csv
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from skimage.measure import label

from dataset_conversion.images import read_image
from dataset_conversion.masks import read_mask
from dataset_conversion.nnunet_folders import find_dataset
from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.evaluation.metrics import score_masks
from nnunetv2_swinmamba.inference.connectivity import connect_vessels
from nnunetv2_swinmamba.inference.options import Options

METRICS = ("dice", "cldice", "betti0_error")


def largest_component(mask: np.ndarray, _: np.ndarray) -> np.ndarray:
    """The control: nearly every DCA1 label is one piece, so this alone gets its Betti-0 error near 0."""
    pieces = label(mask)
    return mask & (pieces == np.bincount(pieces[mask], minlength=1).argmax())


AFTERWARDS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "nothing": lambda mask, _: mask,
    "connect": connect_vessels,
    "largest component": largest_component,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset_id", type=int)
    parser.add_argument("model")
    parser.add_argument("fold", type=int)
    parser.add_argument("--defaults-only", action="store_true", help="try no other tile step or mirroring")
    parser.add_argument("--csv", type=Path, help="save each image's scores")
    arguments = parser.parse_args()
    raw = find_dataset("nnUNet_raw", arguments.dataset_id)
    cases = json.loads((raw / "splits_final.json").read_bytes())[arguments.fold]["val"]
    tilings = [(1.0, False), (0.75, False), (0.5, False), (1.0, True), (0.5, True)]
    records = []
    print("| tile step | mirror | afterwards | seconds an image | Dice | clDice | Betti-0 error |")
    for tile_step, mirror in [(Options.tile_step, Options.mirror)] if arguments.defaults_only else tilings:
        segmenter = Segmenter.load(
            arguments.model, folds=[arguments.fold], tile_step=tile_step, mirror=mirror, connect=False
        )
        segmenter(np.eye(8))  # loads the kernels
        seconds = 0.0
        for case in cases:
            image = np.dstack([read_image(file) for file in sorted(raw.glob(f"imagesTr/{case}_000?.png"))])
            reference = read_mask(raw / "labelsTr" / f"{case}.png")
            start = time.perf_counter()
            result = segmenter.segment(image)
            seconds += (time.perf_counter() - start) / len(cases)
            for name, step in AFTERWARDS.items():
                scores = score_masks(step(*result), reference)
                setting = {"case": case, "tile_step": tile_step, "mirror": mirror, "afterwards": name}
                records.append(setting | {metric: round(scores[metric], 5) for metric in METRICS})
        for name in AFTERWARDS:
            rows = [row for row in records if row["afterwards"] == name][-len(cases) :]
            means = " | ".join(f"{np.mean([row[metric] for row in rows]):.4f}" for metric in METRICS)
            print(f"| {tile_step} | {mirror} | {name} | {seconds:.1f} | {means} |", flush=True)
    if arguments.csv:
        with arguments.csv.open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, list(records[0]), lineterminator="\n")
            table.writeheader()
            table.writerows(records)


if __name__ == "__main__":
    main()
