"""The lean body against the paper's, in short runs of equal time on one core, on fold 0 and with one seed.

python benchmarks/bodies.py                  prints the table from the scores in benchmarks/scores
python benchmarks/bodies.py --train WORK     first trains and scores the runs that have none
"""

from pathlib import Path

from accuracy_runs import Run, parse_and_measure
from held_out import format_means, markdown_table, read_records, scores_of

from nnunetv2_swinmamba.models.settings import Settings

# Each has its title and its epochs.
DATASETS = {
    "rossa": ("ROSSA", 4),
    "arcade": ("ARCADE's `val`", 4),
    "chase": ("CHASE-DB1", 2),
    "dca1": ("DCA1", 2),
}
# The lean body's steps take about a third of the time.
BODIES = {"paper": {}, "lean": {"body": "lean", "iterations": 750}}


def name_of(dataset: str, body: str) -> str:
    if (dataset, body) == ("arcade", "paper"):
        return "arcade-epochs4"  # schedule.py has it too
    return f"{dataset}-body-{body}"


RUNS = {
    name_of(dataset, body): Run(dataset, 0, f"body-{body}", {"epochs": epochs} | settings)
    for dataset, (_, epochs) in DATASETS.items()
    for body, settings in BODIES.items()
}


def table(folder: Path) -> str:
    rows = []
    for dataset, (title, epochs) in DATASETS.items():
        files = (folder / f"{name_of(dataset, body)}.csv" for body in BODIES)
        paper, lean = (format_means(scores_of(read_records(file), afterwards="connect")) for file in files)
        rows.append([title, str(epochs * int(Settings.iterations)), paper[0], lean[0], paper[1], lean[1]])
    scores = (f"{score}, {body}" for score in ("Dice", "clDice") for body in BODIES)
    return markdown_table(["", "steps, paper", *scores], rows)


if __name__ == "__main__":
    print(table(parse_and_measure(RUNS, __doc__)))
