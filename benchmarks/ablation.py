"""What the blocks are worth, on ARCADE's val, and under the paper's recipe on CHASE-DB1's fold 0.

python benchmarks/ablation.py                  prints the tables from the scores in benchmarks/scores
python benchmarks/ablation.py --train WORK     first trains and scores the runs that have none
"""

from pathlib import Path

import numpy as np
from accuracy_runs import Run, parse_and_measure
from held_out import format_means, markdown_table, minutes_of, read_records, scores_of

from nnunetv2_swinmamba.evaluation.bootstrap import confidence_interval
from nnunetv2_swinmamba.models.settings import Settings

SEEDS = (0, 1, 2)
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
# For each number of epochs, the networks that are compared.
COMPARISONS = {6: list(NETWORKS), Settings.epochs: ["full", "equal"]}
PAPER_NETWORKS = {"paper-baseline": {"variant": "baseline"}, "paper": {}}
# Each has its title, and Dice in the paper's Table 2. accuracy.py trains the last.
PAPER_ROWS = {
    "paper-baseline": ("Baseline, the paper's recipe", "0.789"),
    "paper": ("SWinMamba, the paper's recipe", "0.824"),
    "fold0": ("our defaults", ""),
}
_FASTER_ON_A_CPU = {"cpu_bfloat16": True, "validation_iterations": 1}


def arcade_run(network: str, epochs: int, seed: int) -> tuple[str, Run]:
    """Its name, and what it trains."""
    if (network, epochs, seed) == ("full", Settings.epochs, Settings.seed):
        return f"arcade-epochs{epochs}", Run("arcade")  # schedule.py has it too
    plans = f"{network}-seed{seed}" if epochs < Settings.epochs else f"long-{network}-seed{seed}"
    return f"arcade-{plans}", Run("arcade", 0, plans, {"epochs": epochs, "seed": seed} | NETWORKS[network][1])


RUNS = dict(
    arcade_run(network, epochs, seed)
    for epochs, networks in COMPARISONS.items()
    for seed in SEEDS
    for network in networks
) | {
    f"chase-{name}": Run("chase", 0, name, _FASTER_ON_A_CPU | settings, "_Paper")
    for name, settings in PAPER_NETWORKS.items()
}


def scored_seeds(folder: Path, network: str, epochs: int) -> list[list[dict]]:
    files = (folder / f"{arcade_run(network, epochs, seed)[0]}.csv" for seed in SEEDS)
    return [read_records(file) for file in files if file.exists()]


def network_table(folder: Path, epochs: int) -> str:
    runs = {network: scored_seeds(folder, network, epochs) for network in COMPARISONS[epochs]}
    rows = []
    for name, seeds in runs.items():
        if seeds:
            means = np.array([scores_of(records, afterwards="connect").mean(0) for records in seeds])
            minutes = f"{np.mean(list(map(minutes_of, seeds))):.1f}"
            behind = dice_difference(seeds, runs["full"]) if name != "full" and runs["full"] else ["", ""]
            rows.append([NETWORKS[name][0], minutes, format_means(means)[0], *behind])
    header = [f"{epochs} epochs", "minutes", "Dice", "minus the default's", "95 % interval"]
    return markdown_table(header, rows) if rows else ""


def dice_difference(first: list[list[dict]], second: list[list[dict]]) -> list[str]:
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
    return [f"{(ours - theirs)[:, 0].mean():+.4f}", f"{low[0]:+.4f} to {high[0]:+.4f}"]


def paper_table(folder: Path) -> str:
    """Without the connection step, which the paper does not have."""
    rows = []
    for name, (title, published) in PAPER_ROWS.items():
        if (file := folder / f"chase-{name}.csv").exists():
            records = read_records(file)
            means = format_means(scores_of(records, afterwards="nothing"))
            rows.append([title, f"{minutes_of(records):.0f}", *means[:2], published])
    header = ["", "minutes", "Dice", "clDice", "the paper's Dice"]
    return markdown_table(header, rows) if rows else ""


if __name__ == "__main__":
    scores = parse_and_measure(RUNS, __doc__)
    tables = [network_table(scores, epochs) for epochs in COMPARISONS]
    print(*tables, paper_table(scores), sep="\n\n")
