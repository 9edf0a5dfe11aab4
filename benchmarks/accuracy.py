"""The trainer's defaults on four folds of CHASE-DB1 and of DCA1, and on ARCADE's test images.

python benchmarks/accuracy.py                  prints the tables from the scores in benchmarks/scores
python benchmarks/accuracy.py --train WORK     first trains and scores the runs that have none

Training reads the data sets from SWINMAMBA_DATA, keeps nnU-Net's folders in WORK, and goes on where it
stopped. To measure everything anew, name an empty folder with --scores.
"""

from pathlib import Path

import numpy as np
from accuracy_runs import FOLDS, Run, parse_and_measure
from held_out import format_means, markdown_table, read_records, scores_of

# Each has its title, its runs, and the published Dice and clDice.
TESTS = {
    "chase": ("CHASE-DB1", [f"chase-fold{fold}" for fold in range(FOLDS)], ["0.824", "0.837"]),
    "dca1": ("DCA1", [f"dca1-fold{fold}" for fold in range(FOLDS)], ["0.766", "0.829"]),
    "arcade": ("ARCADE's `test`", ["arcade-test"], ["0.803", "0.821"]),
}
RUNS = {f"{dataset}-fold{fold}": Run(dataset, fold) for dataset in ("chase", "dca1") for fold in range(FOLDS)}
RUNS["arcade-test"] = Run("arcade", on_test=True)


def table(folder: Path) -> str:
    rows = []
    for title, runs, published in TESTS.values():
        files = [folder / f"{run}.csv" for run in runs]
        if not all(map(Path.exists, files)):
            continue
        folds = np.array([scores_of(read_records(file), afterwards="connect").mean(0) for file in files])
        spread = f"{folds[:, 0].std(ddof=1):.3f}" if len(files) > 1 else ""
        rows.append([title, *format_means(folds), spread, *published])
    return markdown_table(
        ["", "Dice", "clDice", "reach", "SD of Dice", "published Dice", "published clDice"], rows
    )


if __name__ == "__main__":
    print(table(parse_and_measure(RUNS, __doc__)))
