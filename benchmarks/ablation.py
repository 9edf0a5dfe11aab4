"""What the blocks are worth, on ARCADE's val, and under the paper's recipe on CHASE-DB1's fold 0.

python benchmarks/ablation.py                  prints the tables from the scores in benchmarks/scores
python benchmarks/ablation.py --train WORK     first trains and scores the runs that have none
"""

from pathlib import Path

import numpy as np
from accuracy_runs import Run, parse_and_measure
from held_out import format_means, markdown_table, minutes_of, read_records, scores_of

from nnunetv2_swinmamba.evaluation.bootstrap import confidence_interval

EPOCHS, SEEDS = 6, (0, 1, 2)
# Each has its title and its settings.
NETWORKS = {
    "full": ("**the default network**", {}),
    "none": ("no blocks (Baseline)", {"variant": "baseline"}),
    # On one core, these steps take as long as the default network's 250.
    "equal": ("no blocks, for the same time", {"variant": "baseline", "iterations": 390}),
    "reach": ("longer strings", {"block_stages": [3, 4], "expand": 0.5, "string_stride": 4}),
    "unguided": ("no guiding loss", {"guiding": 0}),
    "m1": ("row by row (M1)", {"variant": "m1"}),
    "m2": ("spatial domain (M2)", {"variant": "m2"}),
    "m3": ("frequency domain (M3)", {"variant": "m3"}),
}
PAPER_NETWORKS = {"paper-baseline": {"variant": "baseline"}, "paper": {}}
# Each has its title, and Dice and clDice in the paper's Table 2. accuracy.py trains the last.
PAPER_ROWS = {
    "paper-baseline": ("Baseline, the paper's recipe", "0.7885, 0.7920"),
    "paper": ("SWinMamba, the paper's recipe", "0.8243, 0.8373"),
    "fold0": ("our defaults", ""),
}
_FASTER_ON_A_CPU = {"cpu_bfloat16": True, "validation_iterations": 1}
RUNS = {
    f"arcade-{name}-seed{seed}": Run(
        "arcade", 0, f"{name}-seed{seed}", {"epochs": EPOCHS, "seed": seed} | settings
    )
    for seed in SEEDS
    for name, (_, settings) in NETWORKS.items()
} | {
    f"chase-{name}": Run("chase", 0, name, _FASTER_ON_A_CPU | settings, "_Paper")
    for name, settings in PAPER_NETWORKS.items()
}


def network_table(folder: Path) -> str:
    runs = {
        name: list(map(read_records, sorted(folder.glob(f"arcade-{name}-seed*.csv")))) for name in NETWORKS
    }
    rows = []
    for name, seeds in runs.items():
        if seeds:
            means = np.array([scores_of(records, afterwards="connect").mean(0) for records in seeds])
            each_dice = ", ".join(f"{dice:.3f}" for dice in means[:, 0])
            minutes = f"{np.mean(list(map(minutes_of, seeds))):.1f}"
            behind = dice_difference(seeds, runs["full"]) if name != "full" and runs["full"] else ""
            rows.append([NETWORKS[name][0], minutes, format_means(means), each_dice, behind])
    return markdown_table(["", "minutes", "mean", "each seed's Dice", "Dice minus the default's"], rows)


def dice_difference(first: list[list[dict]], second: list[list[dict]]) -> str:
    """Between two networks' means over their seeds, with its 95 % interval over the images."""
    images = {
        tuple((row["case"], row["group"]) for row in records if row["afterwards"] == "connect")
        for records in first + second
    }
    if len(images) > 1:
        raise SystemExit("Two runs were scored on different images.")
    ours, theirs = (
        np.mean([scores_of(records, afterwards="connect") for records in seeds], 0)
        for seeds in (first, second)
    )
    low, high = confidence_interval(ours - theirs, [group for _, group in images.pop()])
    return f"{(ours - theirs)[:, 0].mean():+.4f} ({low[0]:+.4f} to {high[0]:+.4f})"


def paper_table(folder: Path) -> str:
    """Without the connection step, which the paper does not have."""
    rows = []
    for name, (title, published) in PAPER_ROWS.items():
        if (file := folder / f"chase-{name}.csv").exists():
            records = read_records(file)
            means = format_means(scores_of(records, afterwards="nothing"))
            rows.append([title, f"{minutes_of(records):.0f}", means, published])
    header = ["", "minutes", "fold 0, `--no-connect`", "the paper's four folds"]
    return markdown_table(header, rows) if rows else ""


if __name__ == "__main__":
    scores = parse_and_measure(RUNS, __doc__)
    print(f"Dice, clDice, reach\n\n{network_table(scores)}\n\n{paper_table(scores)}")
