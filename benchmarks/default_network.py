"""The candidates for the trainer's default network, after 1000 steps of one 256² crop.

python benchmarks/default_network.py                  prints the table from the scores in benchmarks/scores
python benchmarks/default_network.py --train WORK     first trains and scores the runs that have none

They are compared on ARCADE's val and on CHASE-DB1's fold 1, which no other table reports on.
"""

from accuracy_runs import Run, parse_and_measure
from held_out import markdown_table, read_records, scores_of

# Each has its title, its settings and its seeds.
CANDIDATES = {
    "stages23": ("**2, 3; a quarter**", {"block_stages": [2, 3], "expand": 0.25}, (0,)),
    "none": ("none", {"variant": "baseline"}, (0,)),
    "stages34": ("3, 4; a half", {"block_stages": [3, 4], "expand": 0.5}, (0,)),
    "stages123": ("1, 2, 3; all (`_Paper`'s)", {"block_stages": [1, 2, 3], "expand": 1}, (0,)),
}
DATASETS = {"arcade": ("ARCADE", 0), "chase": ("CHASE-DB1", 1)}
SCHEDULE = {"epochs": 4, "batch_size": 1}
RUNS = {
    f"network-{dataset}-{name}-seed{seed}": Run(
        dataset, fold, f"{name}-seed{seed}", SCHEDULE | settings | {"seed": seed}
    )
    for name, (_, settings, seeds) in CANDIDATES.items()
    for seed in seeds
    for dataset, (_, fold) in DATASETS.items()
}


def main() -> None:
    folder = parse_and_measure(RUNS, __doc__)
    rows = []
    for name, (title, _, seeds) in CANDIDATES.items():
        for seed in seeds:
            cells = []
            for file in (folder / f"network-{dataset}-{name}-seed{seed}.csv" for dataset in DATASETS):
                means = scores_of(read_records(file), afterwards="connect").mean(0) if file.exists() else None
                cells.append("not yet run" if means is None else "{:.4f}, {:.4f}, {:.4f}".format(*means))
            rows.append([title, str(seed), *cells])
    header = ["stages with a block; inner width", "seed", *(title for title, *_ in DATASETS.values())]
    print(f"Dice, clDice, reach\n\n{markdown_table(header, rows)}")


if __name__ == "__main__":
    main()
