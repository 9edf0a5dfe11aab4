"""Score against steps, on images that no accuracy figure is reported on. Each length is a run of its own.

python benchmarks/schedule.py                  prints the table from the scores in benchmarks/scores
python benchmarks/schedule.py --train WORK     first trains and scores the runs that have none
"""

from pathlib import Path

from accuracy_runs import Run, parse_and_measure
from held_out import format_means, markdown_table, read_records, scores_of

from nnunetv2_swinmamba.models.settings import Settings

DATASETS = {"photographs": "Dice, 23 photographs", "arcade": "Dice, 1000 angiograms"}
STEPS_IN_AN_EPOCH, EPOCHS = 250, (4, 12, 24, 48)
RUNS = {
    f"{dataset}-epochs{epochs}": Run(dataset)
    if epochs == Settings.epochs
    else Run(dataset, 0, f"epochs{epochs}", {"epochs": epochs})
    for dataset in DATASETS
    for epochs in EPOCHS
}


def table(folder: Path) -> str:
    rows = []
    for epochs in EPOCHS:
        cells = [
            format_means(scores_of(read_records(file), afterwards="connect"))[0] if file.exists() else ""
            for file in (folder / f"{dataset}-epochs{epochs}.csv" for dataset in DATASETS)
        ]
        if any(cells):
            rows.append([str(epochs * STEPS_IN_AN_EPOCH), *cells])
    return markdown_table(["steps", *DATASETS.values()], rows)


if __name__ == "__main__":
    print(table(parse_and_measure(RUNS, __doc__)))
