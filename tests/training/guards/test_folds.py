import json
import re

import pytest
from commands import edited_json, swinmamba
from trainers import PREPROCESSED, RAW, brief

GOOD = [
    {"train": ["tree00", "tree01", "tree02"], "val": ["tree03", "tree04", "tree05"]},
    {"train": ["tree03", "tree04", "tree05"], "val": ["tree00", "tree01", "tree02"]},
]


def write_splits(workspace, folds, folders=(RAW, PREPROCESSED), encoding="utf-8"):
    for folder in folders:
        (workspace / folder / "splits_final.json").write_text(json.dumps(folds), encoding=encoding)


def test_an_edit_to_the_raw_folds_is_refused_until_it_can_be_used(workspace):
    write_splits(workspace, GOOD, [RAW])
    with pytest.raises(SystemExit, match="Delete the one that you do not mean"):
        brief()
    (workspace / PREPROCESSED / "splits_final.json").unlink()
    assert brief().do_split() == (GOOD[0]["train"], GOOD[0]["val"])


def test_a_byte_order_mark_is_accepted(workspace):
    write_splits(workspace, GOOD, encoding="utf-8-sig")
    assert brief().do_split() == (GOOD[0]["train"], GOOD[0]["val"])


@pytest.mark.parametrize(
    ("folds", "cause"),
    [
        ([{"train": ["tree00", "tree01"], "val": ["tree01"]}], "also trains on: tree01"),
        ([{"train": ["tree00"], "val": ["tree01.png"]}], "does not have .*: tree01.png"),
        ([{"train": ["tree00"], "val": []}], "0.val: .*at least 1"),
        ([{"train": ["tree00"], "validation": ["tree01"]}], "0.val: Field required"),
        (GOOD[0], "valid list"),
    ],
)
def test_unusable_folds_get_one_line(workspace, folds, cause):
    write_splits(workspace, folds)
    with pytest.raises(SystemExit, match=rf"^Error: .*splits_final\.json.*{cause}.*$"):
        brief()
    assert re.search(cause, swinmamba("crossval", "-d", 1, "--plans", "brief", "--device", "cpu", fails=True))


def test_a_group_on_both_sides_is_refused(workspace):
    write_splits(workspace, GOOD)
    with edited_json(workspace / RAW / "groups.json") as groups:
        groups["tree04"] = groups["tree00"]
    with pytest.raises(SystemExit, match=r"group in groups\.json it also trains on: tree04"):
        brief()
