"""The accuracy table: each network on fold 0, after 3000 steps of one 256² crop.

python benchmarks/accuracy.py                  prints the table from the scores in benchmarks/scores
python benchmarks/accuracy.py --train WORK     first trains and scores the rows that have none

Training reads CHASEDB1/ and DCA1/ from SWINMAMBA_DATA, keeps nnU-Net's folders in WORK, and goes on where it
stopped. To measure every row anew, name an empty folder with --scores.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from held_out import AFTERWARDS, SCORES, format_means, markdown_table, read_records, scores_of

from nnunetv2_swinmamba.evaluation.bootstrap import confidence_interval

ROWS = {
    "chase": ("swinmamba", "baseline", "stock-network", "centre-line"),
    "dca1": ("swinmamba", "baseline", "m1", "m2", "m3", "stock-network", "stock-trainer"),
}
TITLES = {
    "swinmamba": "SWinMamba",
    "baseline": "Baseline",
    "m1": "M1",
    "m2": "M2",
    "m3": "M3",
    "stock-network": "stock network, our recipe",
    "stock-trainer": "stock network and recipe",
    "centre-line": "SWinMamba, centre-line loss",
}
# Dice and clDice in the paper's Table 2.
PAPER = {
    "chase-swinmamba": "0.8243, 0.8373",
    "chase-baseline": "0.7885, 0.7920",
    "dca1-swinmamba": "0.7659, 0.8286",
    "dca1-baseline": "0.7518, 0.8021",
    "dca1-m1": "0.7550, 0.8137",
    "dca1-m2": "0.7627, 0.8244",
    "dca1-m3": "0.7576, 0.8170",
}


def tables(dataset: str, folder: Path) -> str:
    files = {row: folder / f"{dataset}-{row}.csv" for row in ROWS[dataset]}
    records = {row: read_records(file) for row, file in files.items() if file.exists()}
    means = []
    for row in files:
        cells = ["not yet run", "", "", ""]
        if row in records:
            cells = [format_means(scores_of(records[row], afterwards=name)) for name in AFTERWARDS]
            cells.append("{training_minutes} on {hardware}".format_map(records[row][0]))
        means.append([TITLES[row], *cells, PAPER.get(f"{dataset}-{row}", "")])
    header = ["", "`predict`", "`--no-connect`", "largest piece only", "minutes", "the paper"]
    differences = [
        [TITLES[row], title, *paired_differences(records["swinmamba"], records[row], afterwards)]
        for row in records
        if row != "swinmamba" and "swinmamba" in records
        for afterwards, title in (("connect", "yes"), ("nothing", "no"))
    ]
    compared = markdown_table(
        ["SWinMamba minus", "connected", "Dice", "clDice", "Betti-0 error"], differences
    )
    return markdown_table(header, means) + (f"\n\n{compared}" if differences else "")


def paired_differences(ours: list[dict], theirs: list[dict], afterwards: str) -> list[str]:
    if [row["case"] for row in ours] != [row["case"] for row in theirs]:
        raise SystemExit("Two rows were scored on different images.")
    differences = scores_of(ours, afterwards=afterwards) - scores_of(theirs, afterwards=afterwards)
    low, high = confidence_interval(
        differences, [row["group"] for row in ours if row["afterwards"] == afterwards]
    )
    return [
        "{:+.{digits}f} ({:+.{digits}f} to {:+.{digits}f})".format(*values, digits=digits)
        for *values, digits in zip(differences.mean(0), low, high, (4, 4, 2), strict=True)
    ]


def measure(missing: list[tuple[str, str]], work: Path, folder: Path, jobs: int, device: str) -> None:
    os.environ |= {
        f"nnUNet_{part}": str(work.resolve() / part) for part in ("raw", "preprocessed", "results")
    }
    os.environ["OMP_NUM_THREADS"] = "1"
    from accuracy_runs import prepare, train_and_score

    for dataset in dict(missing):
        prepare(dataset)
    with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [
            pool.submit(train_and_score, *run, folder / f"{'-'.join(run)}.csv", device) for run in missing
        ]
        for run in runs:
            run.result()


def main() -> None:
    runs = {f"{dataset}-{row}": (dataset, row) for dataset, rows in ROWS.items() for row in rows}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--train", type=Path, metavar="WORK")
    parser.add_argument("--scores", type=Path, default=SCORES)
    parser.add_argument("--only", nargs="+", choices=runs, default=runs, metavar="ROW", help=", ".join(runs))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, on one thread each")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if arguments.train:
        if "SWINMAMBA_DATA" not in os.environ:
            parser.error("set SWINMAMBA_DATA to the folder that holds CHASEDB1/ and DCA1/")
        missing = [runs[name] for name in arguments.only if not (arguments.scores / f"{name}.csv").exists()]
        measure(missing, arguments.train, arguments.scores, arguments.jobs, arguments.device)
    for dataset in ROWS:
        print(f"\n{dataset}: Dice, clDice, Betti-0 error\n\n{tables(dataset, arguments.scores)}")


if __name__ == "__main__":
    main()
