import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def table_rows(*options, script="accuracy.py"):
    command = [sys.executable, ROOT / "benchmarks" / script, *options]
    output = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True).stdout
    return [line for line in output.splitlines() if line.startswith("|")]


def test_the_manual_shows_the_committed_scores():
    manual = (ROOT / "docs/results.md").read_text(encoding="utf-8").splitlines()
    assert [row for row in table_rows() + table_rows(script="default_network.py") if row not in manual] == []


def test_differences_are_paired_and_resampled_by_group(tmp_path):
    for row, dice in (("swinmamba", (0.9, 0.5, 0.8)), ("baseline", (0.8, 0.6, 0.5))):
        lines = [
            f"{case},{group},{afterwards},{score},0.5,0.25"
            for case, group, score in zip("abc", "xxy", dice, strict=True)
            for afterwards in ("connect", "nothing")
        ]
        header = "case,group,afterwards,dice,cldice,reach"
        (tmp_path / f"chase-{row}.csv").write_text("\n".join([header, *lines]))
    rows = table_rows("--scores", tmp_path)
    assert any(row.startswith("| SWinMamba | 0.7333, 0.5000, 0.2500 |") for row in rows)
    (compared,) = (row for row in rows if row.startswith("| Baseline | yes |"))
    assert compared.replace("-0.0000", "+0.0000").startswith(
        "| Baseline | yes | +0.1000 (+0.0000 to +0.3000) |"
    )
