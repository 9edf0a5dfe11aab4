"""The accuracy table: each network on fold 0, after 3000 steps of one 256² crop.

python benchmarks/accuracy.py                  prints the table from the scores in benchmarks/scores
python benchmarks/accuracy.py --train WORK     first trains and scores the rows that have none

Training reads CHASEDB1/ and DCA1/ from SWINMAMBA_DATA, keeps nnU-Net's folders in WORK, and goes on where it
stopped. To measure every row anew, name an empty folder with --scores.
"""

from pathlib import Path

from accuracy_runs import Run, parse_and_measure
from held_out import AFTERWARDS, format_means, markdown_table, read_records, scores_of

from nnunetv2_swinmamba.evaluation.bootstrap import confidence_interval

TITLES = {
    "swinmamba": "SWinMamba",
    "baseline": "Baseline",
    "m1": "M1",
    "m2": "M2",
    "m3": "M3",
    "stock-network": "stock network, our recipe",
    "stock-trainer": "stock network and recipe",
}
ROWS = {"chase": ("swinmamba", "baseline", "stock-network"), "dca1": tuple(TITLES)}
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
TRAINER_SUFFIXES = {
    "baseline": "_Baseline",
    "m1": "_M1",
    "m2": "_M2",
    "m3": "_M3",
    "stock-network": "_StockNetwork",
    "stock-trainer": "_StockTrainer",
}
SETTINGS = {"epochs": 12, "batch_size": 1}
ROW_SETTINGS = {
    # Its rate falls only between epochs, so many short ones come closest to its usual thousand.
    "stock-trainer": {"epochs": 60, "iterations": 50, "validation_iterations": 2},
}
RUNS = {
    f"{dataset}-{row}": Run(
        dataset,
        fold=0,
        plans=row,
        settings=SETTINGS | ROW_SETTINGS.get(row, {}),
        trainer_suffix=TRAINER_SUFFIXES.get(row, ""),
    )
    for dataset, rows in ROWS.items()
    for row in rows
}


def tables(dataset: str, folder: Path) -> str:
    files = {row: folder / f"{dataset}-{row}.csv" for row in ROWS[dataset]}
    records = {row: read_records(file) for row, file in files.items() if file.exists()}
    means = []
    for row in records:
        cells = [format_means(scores_of(records[row], afterwards=name)) for name in AFTERWARDS]
        means.append([TITLES[row], *cells, PAPER.get(f"{dataset}-{row}", "")])
    header = ["", "`predict`", "`--no-connect`", "the paper"]
    differences = [
        [TITLES[row], title, *paired_differences(records["swinmamba"], records[row], afterwards)]
        for row in records
        if row != "swinmamba" and "swinmamba" in records
        for afterwards, title in (("connect", "yes"), ("nothing", "no"))
    ]
    compared = markdown_table(["SWinMamba minus", "connected", "Dice", "clDice", "reach"], differences)
    return markdown_table(header, means) + (f"\n\n{compared}" if differences else "")


def paired_differences(ours: list[dict], theirs: list[dict], afterwards: str) -> list[str]:
    if [row["case"] for row in ours] != [row["case"] for row in theirs]:
        raise SystemExit("Two rows were scored on different images.")
    differences = scores_of(ours, afterwards=afterwards) - scores_of(theirs, afterwards=afterwards)
    low, high = confidence_interval(
        differences, [row["group"] for row in ours if row["afterwards"] == afterwards]
    )
    return [
        "{:+.4f} ({:+.4f} to {:+.4f})".format(*values)
        for values in zip(differences.mean(0), low, high, strict=True)
    ]


def main() -> None:
    folder = parse_and_measure(RUNS, __doc__)
    for dataset in (dataset for dataset in ROWS if any(folder.glob(f"{dataset}-*.csv"))):
        print(f"\n{dataset}: Dice, clDice, reach\n\n{tables(dataset, folder)}")


if __name__ == "__main__":
    main()
