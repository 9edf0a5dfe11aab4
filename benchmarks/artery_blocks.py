"""What the blocks are worth for telling arteries from veins, which needs long reach along a vessel.

python benchmarks/artery_blocks.py                 prints the table from benchmarks/scores
python benchmarks/artery_blocks.py --train WORK    first trains and scores the runs that have none

Each run starts from random weights, since those of `fundus` would favour the blocks.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from anatomy import classed_rightly, with_layer
from held_out import SCORES, markdown_table, minutes_of, read_records, write_records

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from artery_vein import BOTH_ID, FIRST, MANIFEST, prepare_both
from public_data import photographs
from steps import train_and_export

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.workflows.nnunet_steps import nnunet_inside

SEEDS = (0, 1, 2)
SCHEDULE = FIRST | {"batch_size": 1, "epochs": 8, "learning_rate": 3e-3}
# Each has its title and its settings. On one core, 360 steps without blocks take as long as 250 with them.
NETWORKS = {
    "full": ("with blocks", {}),
    "equal": ("no blocks, for the same time", {"variant": "baseline", "iterations": 360}),
}


def scores_file(network: str, seed: int) -> Path:
    return SCORES / f"arteries-{network}-seed{seed}.csv"


def train_and_score(network: str, seed: int, work: Path) -> None:
    vessels, file = Segmenter.load("fundus", device="cpu", force=True), scores_file(network, seed)
    prepare_both(vessels)
    settings = SCHEDULE | NETWORKS[network][1] | {"seed": seed}
    start = time.process_time()
    layer = train_and_export(BOTH_ID, settings, MANIFEST, work / file.stem, "cpu")
    minutes = round((time.process_time() - start) / 60, 1)
    segmenter = with_layer(vessels, "artery_vein", layer)
    records = classed_rightly(network, segmenter, photographs("HRF", held_out=True))
    write_records(file, [each | {"minutes": minutes} for each in records])


def table() -> str:
    rows = []
    for network, (title, _) in NETWORKS.items():
        runs = [read_records(scores_file(network, seed)) for seed in SEEDS]
        means = [np.mean([float(each["value"]) for each in records]) for records in runs]
        minutes = np.mean([minutes_of(records) for records in runs])
        rows.append([title, f"{minutes:.1f}", *(f"{each:.3f}" for each in (*means, np.mean(means)))])
    return markdown_table(["artery or vein", "minutes", *(f"seed {seed}" for seed in SEEDS), "mean"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--train", type=Path, metavar="WORK")
    if work := parser.parse_args().train:
        with nnunet_inside(work):
            for seed in SEEDS:
                for network in NETWORKS:
                    if not scores_file(network, seed).exists():
                        train_and_score(network, seed, work)
    print(table())


if __name__ == "__main__":
    main()
