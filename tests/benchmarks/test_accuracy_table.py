import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def table_rows(script, *options):
    command = [sys.executable, ROOT / "benchmarks" / script, *options]
    output = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True).stdout
    return [line for line in output.splitlines() if line.startswith("|")]


def write_scores(file, dice, groups):
    lines = [
        f"case{case},{group},{afterwards},4.5,{score},0.5,0.25"
        for case, (group, score) in enumerate(zip(groups, dice, strict=True))
        for afterwards in ("connect", "nothing")
    ]
    file.write_text("\n".join(["case,group,afterwards,minutes,dice,cldice,reach", *lines]))


@pytest.mark.parametrize(
    "script", ["accuracy.py", "ablation.py", "schedule.py", "artery_blocks.py", "bodies.py"]
)
def test_the_manual_shows_the_committed_scores(script):
    manual = (ROOT / "docs/results.md").read_text(encoding="utf-8").splitlines()
    assert [row for row in table_rows(script) if row not in manual] == []


def test_a_data_set_has_a_row_only_with_all_its_folds_which_count_alike(tmp_path):
    for fold, dice in enumerate([[0.9] * 5, [0.5], [0.5], [0.5]]):
        write_scores(tmp_path / f"chase-fold{fold}.csv", dice, "x" * len(dice))
    write_scores(tmp_path / "dca1-fold0.csv", [0.7], "x")
    (row,) = table_rows("accuracy.py", "--scores", tmp_path)[2:]
    assert row.startswith("| CHASE-DB1 | 0.600 | 0.500 | 0.250 | 0.200 |")


def test_differences_are_paired_and_resampled_by_group(tmp_path):
    write_scores(tmp_path / "arcade-full-seed0.csv", (0.8, 0.6, 0.5), "xxy")
    write_scores(tmp_path / "arcade-none-seed0.csv", (1.0, 0.5, 0.8), "xxy")
    write_scores(tmp_path / "arcade-none-seed1.csv", (0.8, 0.5, 0.8), "xxy")
    row = table_rows("ablation.py", "--scores", tmp_path)[-1].replace("-0.0000", "+0.0000")
    assert row.endswith("| 4.5 | 0.733 | +0.1000 | +0.0000 to +0.3000 |")


def test_the_default_run_counts_as_the_first_seed_of_its_own_schedule_only(tmp_path):
    write_scores(tmp_path / "arcade-epochs24.csv", (0.8, 0.8), "xy")
    write_scores(tmp_path / "arcade-long-full-seed1.csv", (0.6, 0.6), "xy")
    header, _, row = table_rows("ablation.py", "--scores", tmp_path)
    assert header.startswith("| 24 epochs |")
    assert "| 4.5 | 0.700 |" in row
