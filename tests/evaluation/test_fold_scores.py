import csv
import json
from pathlib import Path

import pytest

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.evaluation.folds import evaluate_folds
from nnunetv2_swinmamba.evaluation.report import write_report

LABELS = Path("labelsTr")


@pytest.fixture
def folds(save_line):
    for case in "abcd":
        save_line(f"labelsTr/{case}.png")
    for name, length in (("fold_0/a.png", 5), ("fold_3/b.png", 20), ("fold_3/c.png", 20)):
        save_line(name, length)
    return {3: Path("fold_3"), 0: Path("fold_0")}


def test_every_output_gives_the_folds_and_their_spread(folds):
    evaluation = evaluate_folds(folds, LABELS)
    page = write_report(evaluation, Path("report"), "Two folds")
    expected = {
        "Mean of 3 images": 0.8,
        "Fold 0": 0.4,
        "Fold 3": 1,
        "Mean over folds": 0.7,
        "SD over folds": 0.6 / 2**0.5,
    }
    summary = csv.DictReader(Path("report/summary.csv").read_text("utf-8-sig").splitlines())
    assert {row["row"]: float(row["dice"]) for row in summary} == pytest.approx(expected)
    for label, dice in expected.items():
        assert f"{label} {dice:.4f}" in " ".join(evaluation.table().split())
        assert f"{label}</th><td>{dice:.4f}" in page.read_text("utf-8")
    scores = json.loads(Path("report/scores.json").read_text())
    assert {fold: means["dice"] for fold, means in scores["folds"].items()} == {"0": 0.4, "3": 1}
    assert scores["over_folds"]["std"]["dice"] == pytest.approx(expected["SD over folds"])
    assert [case["fold"] for case in scores["cases"]] == [0, 3, 3]
    assert scores["references_without_prediction"] == 1


def test_one_fold_has_no_spread(folds):
    evaluation = evaluate_folds({0: folds[0]}, LABELS)
    assert evaluation.as_json()["over_folds"] == {"mean": evaluation.mean, "std": None}
    assert "SD" not in evaluation.table()


def test_a_case_in_two_folds_is_refused(folds, save_line):
    save_line("fold_0/c.png")
    with pytest.raises(InputError, match=r"c\.png is held out in the folds \[0, 3\]"):
        evaluate_folds(folds, LABELS)


def test_the_problems_of_all_folds_are_named(folds, save_line):
    save_line("fold_0/stray.png")
    with pytest.raises(InputError, match=r"(?s)Fold 0.*stray\.png.*Fold 4.*no such file"):
        evaluate_folds(folds | {4: Path("fold_4")}, LABELS)
