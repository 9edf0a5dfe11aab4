import csv
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from commands import files_limited_to, swinmamba

from nnunetv2_swinmamba import Segmenter

OTHER_SETTINGS = "--tile-step", 0.9
STOPPED_AT_THE_THIRD_IMAGE = """
import itertools, os, sys
from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.cli import main
import time
segment, calls = Segmenter.examine, itertools.count(1)
def segment_until_stopped(segmenter, *images):
    if next(calls) == 3:
        time.sleep(1)
        os.kill(os.getpid(), int(sys.argv[1]))
    return segment(segmenter, *images)
Segmenter.examine = segment_until_stopped
main(sys.argv[2:])
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predict(model, out):
    return lambda *arguments, **options: swinmamba("predict", *arguments, "-m", model, "-o", out, **options)


def record(out):
    return json.loads((out / "prediction.json").read_text())


def table(out):
    with (out / "images.csv").open(encoding="utf-8-sig") as file:
        return [(row["image"], Path(row["source"]).name, row["status"]) for row in csv.DictReader(file)]


def copied(source, *targets):
    for target in targets:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def test_masks_of_two_settings_are_recorded_apart_and_never_scored_as_one(predict, unseen, out, trained):
    labels = trained / "unseen/labels"
    predict(unseen)
    predict(unseen / "tree00.png", *OTHER_SETTINGS, "--overwrite")
    for predictions in (out, out / "masks", shutil.make_archive(out, "zip", out.parent, out.name)):
        assert "mixes the masks of several" in swinmamba("evaluate", predictions, labels, fails=True)
    assert list(record(out)["masks"]) == ["tree00.png"]
    assert [list(run["masks"]) for run in record(out)["earlier"]] == [["tree01.png"]]
    predict(unseen, *OTHER_SETTINGS, "--overwrite")
    assert "Mean of 2 images" in swinmamba("evaluate", out, labels)


@pytest.mark.parametrize(
    "options", [(), (*OTHER_SETTINGS, "--overwrite"), ("--num-parts", 2, "--part-id", 1)]
)
def test_a_second_run_at_the_same_time_is_refused(predict, unseen, monkeypatch, options):
    segment, outputs = Segmenter.examine, []

    def segment_beside_another_run(segmenter, *images):
        monkeypatch.setattr(Segmenter, "examine", segment)
        outputs.append(predict(unseen, *options, fails=True))
        return segment(segmenter, *images)

    monkeypatch.setattr(Segmenter, "examine", segment_beside_another_run)
    predict(unseen)
    assert "Another run is writing" in outputs[0]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_what_was_finished_or_failed_before_a_stop_is_recorded(predict, model, unseen, out, trained, stop):
    (unseen / "bad.png").write_text("")
    copied(unseen / "tree00.png", unseen / "tree02.png")
    command = [
        sys.executable,
        "-c",
        STOPPED_AT_THE_THIRD_IMAGE,
        stop.value,
        "predict",
        unseen,
        "-m",
        model,
        "-o",
        out,
    ]
    assert subprocess.run(list(map(str, command)), capture_output=True).returncode
    assert "Mean of 2 images" in swinmamba("evaluate", out, trained / "unseen/labels")
    if stop == signal.SIGKILL:
        predict(unseen / "tree00.png")
    assert list(record(out)["masks"]) == ["tree00.png", "tree01.png"]
    assert list(record(out)["failed"]) == [str(unseen / "bad.png")]
    assert sorted(path.name for path in out.iterdir()) == [
        "images.csv",
        "masks",
        "overlays",
        "prediction.json",
        "report.html",
    ]


def test_a_mask_that_could_not_be_written_is_recorded_as_failed_until_it_is(predict, unseen, out):
    with files_limited_to(5000):
        assert "File too large" in predict(unseen, fails=True)
    assert (record(out)["masks"], len(record(out)["failed"])) == ({}, 2)
    predict(unseen)
    assert table(out) == [("tree00", "tree00.png", "done"), ("tree01", "tree01.png", "done")]


def test_the_record_is_rewritten_twice_however_many_files_there_are(predict, unseen, monkeypatch):
    replace, targets = Path.replace, []
    monkeypatch.setattr(
        Path, "replace", lambda path, target: targets.append(target.name) or replace(path, target)
    )
    copied(unseen / "tree00.png", *(unseen / f"{number}.png" for number in range(5)))
    predict(unseen)
    assert targets.count("prediction.json") == 2


def test_a_growing_or_shrinking_folder_keeps_one_mask_for_each_image(predict, unseen, out, tmp_path):
    cohort = tmp_path / "cohort"
    for patient, image in (("p1", "tree00.png"), ("p2", "tree01.png")):
        copied(unseen / image, cohort / patient / "OD.png")
        predict(cohort)
    predict(cohort / "p2")
    assert sorted(path.name for path in out.glob("masks/*")) == ["OD.png", "p2_OD.png"]
    assert record(out)["masks"] == {
        "OD.png": str(cohort / "p1/OD.png"),
        "p2_OD.png": str(cohort / "p2/OD.png"),
    }


def test_a_mask_is_not_scored_against_another_patients_label(predict, unseen, out, trained, tmp_path):
    copied(unseen / "tree00.png", tmp_path / "in/p1/OS.png", tmp_path / "in/p2/OD.png")
    copied(trained / "unseen/labels/tree00.png", tmp_path / "truth/p2/OS.png", tmp_path / "truth/p2/OD.png")
    predict(tmp_path / "in")
    assert "p1/OS.png and" in swinmamba("evaluate", out, tmp_path / "truth", fails=True)


def test_sources_are_named_within_their_zip(predict, unseen, out, tmp_path):
    first, second = (Path(shutil.make_archive(tmp_path / name, "zip", unseen)) for name in "ab")
    for _ in range(2):
        predict(first, second)
    assert len(list(out.glob("masks/*"))) == 4
    assert record(out)["masks"]["b_tree01.png"] == str(second / "tree01.png")


def test_a_table_of_the_users_is_never_replaced(predict, unseen, out):
    out.mkdir()
    (out / "images.csv").write_text("patient,age\n")
    assert "not a table of ours" in predict(unseen, "--overwrite", fails=True)
    assert (out / "images.csv").read_text() == "patient,age\n"
