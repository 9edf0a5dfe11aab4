import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps


def dice_by_case(scores):
    return {case["case"]: case["dice"] for case in scores["cases"]}


def test_the_second_observer_of_chase_db1(real_data, tmp_path, evaluate):
    for observer in ("1stHO", "2ndHO"):
        (tmp_path / observer).mkdir()
        for label in (real_data / "CHASEDB1").glob(f"*_{observer}.png"):
            shutil.copy(label, tmp_path / observer)
    scores, printed = evaluate(tmp_path / "2ndHO", tmp_path / "1stHO")
    assert len(scores["cases"]) == 28
    assert round(scores["mean"]["dice"], 4) == 0.7765
    assert round(scores["mean"]["cldice"], 4) == 0.8349
    assert round(scores["mean"]["betti0_error"], 2) == 2.54
    assert printed.splitlines()[-1].split()[4:7] == ["0.7765", "0.8349", "0.6146"]


def test_one_fold_against_all_labels(save_line, evaluate):
    for case in "abcd":
        save_line(f"labelsTr/{case}.png", value=1)
    save_line("validation/b.png", 5, value=1)
    save_line("validation/d.png", 12, value=1)
    np.savez("validation/b.npz", probabilities=np.zeros(3))
    Path("validation/b.pkl").write_bytes(b"\x80\x04N.")
    Path("validation/summary.json").write_text("{}")
    scores, printed = evaluate("validation", "labelsTr")
    assert dice_by_case(scores) == {"b": 0.4, "d": 0.75}
    assert scores["mean"]["dice"] == pytest.approx(0.575)
    assert scores["references_without_prediction"] == 2
    assert "Not scored: 2 references" in printed


def test_of_our_own_output_the_masks_are_scored(save_line, evaluate):
    save_line("labels/7_gt.pgm")
    save_line("out/masks/7.png", 5)
    save_line("out/overlays/7.png")
    assert dice_by_case(evaluate("out", "labels")[0]) == {"7": 0.4}


def test_references_in_a_masks_folder_are_not_taken_for_predictions(save_line, evaluate):
    save_line("run/masks/a.png")
    save_line("run/a.png", 5)
    assert dice_by_case(evaluate("run", "run/masks")[0]) == {"a": 0.4}


def test_two_files_pair_whatever_their_names(save_line, evaluate):
    save_line("mine.png", 5)
    save_line("theirs.tif")
    assert dice_by_case(evaluate("mine.png", "theirs.tif")[0]) == {"mine": 0.4}


def test_equal_names_in_subfolders_of_a_zip_stay_apart(save_line, evaluate):
    for patient, length in (("p1", 5), ("p2", 12)):
        save_line(f"labels/{patient}/eye.png")
        save_line(f"out/{patient}/eye.png", length)
    scores, _ = evaluate("out", shutil.make_archive("labels", "zip", ".", "labels"), "--report", "report")
    assert dice_by_case(scores) == {"p1_eye": 0.4, "p2_eye": 0.75}


def test_every_bad_file_is_named_at_once(save_line, refusal):
    for case in ("good", "small", "cut", "photo"):
        for folder in ("labels", "out", "photos"):
            save_line(f"{folder}/{case}.png")
    save_line("out/stray.png")
    save_line("out/small.png", shape=(16, 20))
    save_line("photos/photo.png", shape=(16, 30))
    Path("labels/cut.png").write_bytes(Path("labels/cut.png").read_bytes()[:45])
    message = refusal("out", "labels", "--images", "photos", "--json", "scores.json", "--report", "report")
    assert "stray.png: no reference" in message
    assert "small.png: is 20×16 pixels" in message
    assert "photo.png is 30×16 pixels" in message
    assert "cut.png: is truncated" in message
    assert "good" not in message
    assert not Path("scores.json").exists()
    assert not Path("report").exists()


def test_a_mask_of_several_classes_asks_for_their_names(save_line, refusal):
    save_line("a.png")
    Image.fromarray(np.tile(np.arange(24, dtype=np.uint8) // 8, (16, 1))).save("classes.png")
    assert "--classes" in refusal("a.png", "classes.png")


@pytest.mark.parametrize("folder", ["raw", "out"])
def test_a_data_set_of_several_classes_is_scored_by_class(save_line, evaluate, folder):
    save_line("raw/labelsTr/a.png", value=2)
    save_line("out/a.png", value=1)
    Path(folder, "dataset.json").write_text(json.dumps({"labels": {"background": 0, "artery": 1, "vein": 2}}))
    scores, _ = evaluate("out", "raw/labelsTr")
    assert [each["mean"]["dice"] for each in (scores, *scores["classes"].values())] == [1, 0, 0]


def test_field_of_view_as_one_file_or_one_for_each_case(save_line, evaluate, refusal):
    for case, width in (("21", 5), ("22", 15)):
        save_line(f"labels/{case}_manual1.gif")
        save_line(f"out/{case}_training.png", 5)
        save_line(f"views/{case}_training_mask.gif", width)
    each, printed = evaluate("out", "labels", "--field-of-view", "views")
    shared, _ = evaluate("out", "labels", "--field-of-view", "views/22_training_mask.gif")
    assert list(dice_by_case(each).values()) == [1, 0.5]
    assert list(dice_by_case(shared).values()) == [0.5, 0.5]
    assert each["within_field_of_view"]
    assert "field of view" in printed

    Path("views/22_training_mask.gif").unlink()
    save_line("views/21_training_mask.gif", 0)
    message = refusal("out", "labels", "--field-of-view", "views")
    assert "22_manual1.gif: no field-of-view mask" in message
    assert "21_training_mask.gif: the field of view is empty" in message


@pytest.mark.parametrize(
    "arguments",
    [
        ["--json", "out/a.png"],
        ["--json", "raw/labelsTr/unused.png"],
        ["--json", "raw/groups.json"],
        ["--json", "link.json"],
        ["--groups", "report/scores.json", "--report", "report"],
        ["--compare", "out.zip", "--json", "out.zip"],
    ],
)
def test_no_output_overwrites_an_input(save_line, refusal, tmp_path, arguments):
    for name in ("out/a.png", "raw/labelsTr/a.png", "raw/labelsTr/unused.png"):
        save_line(name)
    Path("report").mkdir()
    for name in ("raw/groups.json", "report/scores.json"):
        Path(name).write_text('{"a": "one"}')
    Path("link.json").symlink_to("out/a.png")
    shutil.make_archive("out", "zip", "out")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert "would be overwritten" in refusal("out", "raw/labelsTr", *arguments)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_evaluation_needs_no_torch():
    modules = "nnunetv2_swinmamba.evaluation.folds, nnunetv2_swinmamba.evaluation.report"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True
    )


def test_a_reference_from_another_patients_folder_is_refused(save_line, refusal):
    for name in ("out/p1/OD", "out/p1/OS", "labels/p1/OD", "labels/p2/OS"):
        save_line(f"{name}.png")
    assert "out/p1/OS.png and labels/p2/OS.png" in refusal("out", "labels")


def test_black_on_white_masks_score_as_the_clean_ones(save_line, evaluate):
    save_line("out/a.png", 5)
    save_line("labels/a.png")
    ImageOps.invert(Image.open("labels/a.png")).save("labels/a.png")
    assert dice_by_case(evaluate("out", "labels")[0]) == {"a": 0.4}


def test_a_case_that_memory_does_not_suffice_for_is_named(save_line, refusal, monkeypatch):
    for folder in ("out", "labels"):
        save_line(f"{folder}/huge.png", shape=(99, 99))
        save_line(f"{folder}/small.png")

    def skeletonize(mask):
        return np.empty(2**62, bool) if len(mask) == 99 else mask

    monkeypatch.setattr("nnunetv2_swinmamba.evaluation.metrics.skeletonize", skeletonize)
    assert "huge.png: there is not enough memory" in refusal("out", "labels", "--json", "scores.json")
    assert not Path("scores.json").exists()
