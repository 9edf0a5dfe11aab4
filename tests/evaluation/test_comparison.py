import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from nnunetv2_swinmamba.evaluation.bootstrap import confidence_interval

GROUPS = {"p1_left": 1, "p1_right": 1, "p2_left": 2, "p2_right": 2}
COMPARE = ("new", "raw/labelsTr", "--compare", "old")


@pytest.fixture
def two_sets(save_line):
    """The new set gains 0.6 in Dice on the first patient's eyes, and 0.25 on the second's."""
    for case, patient in GROUPS.items():
        save_line(f"raw/labelsTr/{case}.png")
        save_line(f"new/{case}.png")
        save_line(f"old/{case}_0000.png", 5 if patient == 1 else 12)


def test_the_interval_agrees_with_students_on_normal_differences():
    differences = np.random.default_rng(1).normal(size=(300, 1))
    expected = stats.ttest_1samp(differences[:, 0], 0).confidence_interval()
    bounds = confidence_interval(differences, list(map(str, range(300))))
    assert bounds[:, 0] == pytest.approx(expected, abs=0.005)


def test_repeating_a_patients_image_does_not_narrow_the_interval():
    differences, patients = np.random.default_rng(1).normal(size=(12, 2)), list("abcdefghijkl")
    repeated = confidence_interval(np.tile(differences, (5, 1)), patients * 5)
    assert repeated == pytest.approx(confidence_interval(differences, patients))


@pytest.mark.parametrize(
    ("file", "options"),
    [("raw/groups.json", []), ("eyes.json", ["--groups", "eyes.json"]), ("unused", ["--groups", r"p(\d)"])],
)
def test_patients_are_resampled_where_known(two_sets, evaluate, file, options):
    Path(file).write_text(json.dumps(GROUPS))
    scores, printed = evaluate(*COMPARE, *options)
    compared = scores["comparison"]
    assert [case["group"] for case in scores["cases"]] == ["1", "1", "2", "2"]
    assert [case["other_dice"] for case in scores["cases"]] == [0.4, 0.4, 0.75, 0.75]
    assert (compared["resampled_by"], compared["units"]) == ("group", 2)
    assert [compared[key]["dice"] for key in ("low", "difference", "high")] == pytest.approx(
        [0.25, 0.425, 0.6]
    )
    assert "+0.4250" in printed
    assert "With only 2 groups" in printed


def test_without_groups_images_are_resampled_and_the_output_says_so(two_sets, evaluate):
    scores, printed = evaluate(*COMPARE)
    assert (scores["comparison"]["resampled_by"], scores["comparison"]["units"]) == ("image", 4)
    assert "--groups" in printed


def test_one_patient_gives_no_interval(two_sets, evaluate):
    scores, printed = evaluate(*COMPARE, "--groups", "^p", "--report", "report")
    assert scores["comparison"]["low"] is None
    assert "1 group cannot give a confidence interval" in printed


def test_both_sets_must_hold_the_same_cases(two_sets, refusal):
    Path("new/p1_left.png").unlink()
    Path("old/p2_right_0000.png").unlink()
    message = refusal(*COMPARE)
    assert "p1_left_0000.png: the other set has no" in message
    assert "p2_right.png: the other set has no" in message


@pytest.mark.parametrize(
    ("groups", "content", "cause"),
    [
        ("p1", "", "p2_left\n    p2_right"),
        ("p(", "", "regular expression"),
        ("eyes.json", '{"p1_left": 1, "p1_right": 1, "p2_left": 2}', "p2_right"),
        ("eyes.json", '{"one": ["p1_left"]}', "one group for each case"),
        ("eyes.json", '{"p1_left": 1, "p1_left": 2}', "stands twice"),
        ("eyes.json", '{"p1_left": "A", "p1_right": "a", "p2_left": 2, "p2_right": 2}', "A, a"),
        ("eyes.json", "[]", "no JSON object"),
        ("eyes.json", "{", "not valid JSON"),
        ("absent.json", "", "No such file"),
    ],
)
def test_unusable_groups_are_refused(two_sets, refusal, groups, content, cause):
    Path("eyes.json").write_text(content)
    assert cause in refusal(*COMPARE, "--groups", groups)


def test_unseen_spaces_do_not_split_a_patient(two_sets, evaluate):
    groups = {
        "p1_left": " child one ",
        "p1_right.png": "child\u00a0one",
        " p2_left": 2,
        "p2_right": "2\u200b",
    }
    Path("eyes.json").write_text(json.dumps(groups), encoding="utf-16")
    scores, _ = evaluate(*COMPARE, "--groups", "eyes.json")
    assert [case["group"] for case in scores["cases"]] == ["child one", "child one", "2", "2"]


def test_groups_may_be_folders_as_in_conversion(save_line, evaluate):
    for name in ("p1/a", "p1/b", "p2/c"):
        save_line(f"labels/{name}.png")
        save_line(f"out/{name}.png")
    assert [case["group"] for case in evaluate("out", "labels", "--groups", "^([^/]+)/")[0]["cases"]] == [
        "p1",
        "p1",
        "p2",
    ]
