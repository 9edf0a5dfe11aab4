import errno
import os
import random
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from commands import by_image, contents, edited_json, files_limited_to, read_table, swinmamba
from PIL import Image

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.results import measuring

OTHER_SETTINGS = ("--no-connect",)


def statuses(out):
    return {image: row["status"] for image, row in by_image(out).items()}


def sources(out):
    return {image: row["source"] for image, row in by_image(out).items()}


def copied(source, *targets):
    for target in targets:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def test_masks_of_two_settings_are_told_apart_and_never_scored_as_one(predict, photos, out, tmp_path):
    predict(photos)
    labels = shutil.copytree(out / "masks", tmp_path / "labels")
    assert "other settings" in predict(photos, *OTHER_SETTINGS, fails=True)
    predict(photos / "a.png", *OTHER_SETTINGS, "--overwrite")
    for predictions in (out, out / "masks", shutil.make_archive(out, "zip", out.parent, out.name)):
        assert "mixes the masks of several" in swinmamba("evaluate", predictions, labels, fails=True)
    assert len({row["run"] for row in by_image(out).values()}) == 2
    assert "mixes the masks" in (out / "report.html").read_text(encoding="utf-8")
    predict(photos, *OTHER_SETTINGS, "--overwrite")
    assert "Mean of 2 images" in swinmamba("evaluate", out, labels)


@pytest.mark.parametrize(
    ("options", "is_refused"),
    [
        (("--num-parts", 2), True),
        ((), True),
        (("--num-parts", 2, "--part-id", 1, *OTHER_SETTINGS, "--overwrite"), True),
        (("--num-parts", 2, "--part-id", 1), False),
    ],
)
def test_only_another_part_may_run_at_the_same_time(predict, photos, out, monkeypatch, options, is_refused):
    examine = Segmenter.examine
    outputs = []

    def examine_beside_another_run(segmenter, *images):
        monkeypatch.setattr(Segmenter, "examine", examine)
        outputs.append(predict(photos, *options, fails=is_refused))
        return examine(segmenter, *images)

    monkeypatch.setattr(Segmenter, "examine", examine_beside_another_run)
    predict(photos, "--num-parts", 2)
    assert ("Another run is writing" in outputs[0]) == is_refused
    assert statuses(out) == {"a": "done", "b": "missing" if is_refused else "done"}


def test_the_table_and_the_report_name_what_a_part_still_owes(predict, photos, out, tmp_path):
    predict(photos, "--num-parts", 2, "--measure")
    swinmamba("measure", out, "-o", tmp_path / "later")
    for folder in (out, tmp_path / "later"):
        assert statuses(folder) == {"a": "done", "b": "missing"}
        assert "Still missing: b." in (folder / "report.html").read_text(encoding="utf-8")
    predict(photos, "--num-parts", 2, "--part-id", 1, "--measure")
    predict(photos, "--measure", output=tmp_path / "whole")
    assert contents(out) == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("earlier", "options"),
    [
        ((), ("--measure", "--probabilities")),
        (("--num-parts", 2, "--format", "nifti"), ("--num-parts", 2, "--part-id", 1, "--format", "nifti")),
        (("--measure", *OTHER_SETTINGS), ("--overwrite", "--overlays", "full")),
    ],
)
def test_a_run_that_is_killed_at_any_moment_ends_as_an_unbroken_one(
    eyes, predict, photos, scan, out, tmp_path, monkeypatch, earlier, options
):
    """The folder is copied before each change to it: that is what a kill then would leave."""
    if earlier:
        predict(photos, scan, *earlier)
    moments = []
    turn = threading.Lock()

    def copying_first(change):
        def copy_and_change(*arguments, **keywords):
            with turn:
                moments.append(tmp_path / f"killed{len(moments)}")
                with suppress(shutil.Error):  # another thread's draft may go meanwhile
                    shutil.copytree(out, moments[-1])
                return change(*arguments, **keywords)

        return copy_and_change

    with monkeypatch.context() as patch:
        for change in ("replace", "unlink"):
            patch.setattr(Path, change, copying_first(getattr(Path, change)))
        predict(photos, scan, *options)
    for killed in random.Random(0).sample(moments, 7):
        predict(photos, scan, *options, output=killed)
        assert contents(killed) == contents(out), killed


@pytest.mark.parametrize("writes", [0, 2, 5, 7, 9])
def test_a_full_disk_is_an_error_that_spoils_nothing(
    predict, scan, photos, out, tmp_path, monkeypatch, writes
):
    command = scan, photos / "a.png", "--format", "nifti", "--overwrite"
    predict(scan, "--format", "nifti", *OTHER_SETTINGS)
    stack = (out / "masks/scan.nii.gz").read_bytes()
    room = [None] * writes

    def fill_the_disk(_):
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        room.pop()

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_the_disk)
        assert "No space left" in predict(*command, fails=True)
    left = (out / "masks/scan.nii.gz").read_bytes()
    predict(*command)
    predict(*command, output=tmp_path / "whole")
    assert contents(out) == contents(tmp_path / "whole")
    assert left in (stack, (out / "masks/scan.nii.gz").read_bytes())


def test_a_file_that_could_not_be_written_is_recorded_as_failed_until_it_is(predict, photos, out):
    with files_limited_to(6000):
        assert "File too large" in predict(photos, "--probabilities", fails=True)
    assert statuses(out) == {"a": "failed", "b": "failed"}
    predict(photos)
    assert statuses(out) == {"a": "done", "b": "done"}


def test_the_table_is_rewritten_twice_however_many_files_there_are(predict, photos, monkeypatch):
    replace = Path.replace
    targets = []
    monkeypatch.setattr(
        Path, "replace", lambda path, target: targets.append(target.name) or replace(path, target)
    )
    copied(photos / "a.png", *(photos / f"{number}.png" for number in range(5)))
    predict(photos)
    assert targets.count("images.csv") == 2


def test_a_growing_shrinking_or_moving_folder_keeps_one_mask_for_each_image(predict, photos, out, tmp_path):
    cohort = tmp_path / "cohort"
    for patient, image in (("p1", "a.png"), ("p2", "b.png")):
        copied(photos / image, cohort / patient / "OD.png")
        predict(cohort)
    predict(cohort / "p2")
    assert sources(out) == {"OD": str(cohort / "p1/OD.png"), "p2_OD": str(cohort / "p2/OD.png")}
    predict((cohort / "p1").rename(cohort / "p3"))
    assert sources(out)["OD"] == str(cohort / "p3/OD.png")
    copied(photos / "b.png", cohort / "p4/OD.png")
    assert "another image's result" in predict(cohort / "p4", fails=True)
    assert [row["status"] for row in read_table(out / "images.csv")] == ["done", "done", "failed"]
    assert sorted(path.name for path in out.glob("masks/*")) == ["OD.png", "p2_OD.png"]


def test_a_mask_is_not_scored_against_another_patients_label(predict, photos, out, tmp_path):
    copied(photos / "a.png", tmp_path / "in/p1/OS.png", tmp_path / "in/p2/OD.png")
    predict(tmp_path / "in")
    copied(out / "masks/OS.png", tmp_path / "truth/p2/OS.png", tmp_path / "truth/p2/OD.png")
    assert "p1/OS.png and" in swinmamba("evaluate", out, tmp_path / "truth", fails=True)


def test_sources_are_named_within_their_zip(predict, photos, out, tmp_path):
    first, second = (Path(shutil.make_archive(tmp_path / name, "zip", photos)) for name in "xy")
    for _ in range(2):
        predict(first, second)
    assert len(list(out.glob("masks/*"))) == 4
    assert sources(out)["y_b"] == str(second / "b.png")


@pytest.mark.parametrize("file", ["images.csv", "overlays/a.jpg", "masks/a.png", "records/a.json"])
def test_a_file_of_the_users_is_never_replaced(predict, photos, out, file):
    (out / file).parent.mkdir(parents=True)
    (out / file).write_text("patient,age\n")
    assert "of ours" in predict(photos, "--overwrite", fails=True)
    assert (out / file).read_text() == "patient,age\n"


def test_a_record_owns_no_file_outside_its_folder(predict, photos, out):
    predict(photos)
    with edited_json(out / "records/a.json") as record:
        record["frames"][0]["name"] = "../../photos/b"
    assert "no file's name" in predict(photos, "--overwrite", fails=True)


def test_each_command_keeps_out_of_the_others_folder(predict, photos, out, tmp_path):
    predict(photos)
    swinmamba("measure", out, "-o", tmp_path / "later")
    assert "belongs to `swinmamba predict`" in swinmamba("measure", out, "-o", out, fails=True)
    assert "belongs to `swinmamba measure`" in predict(photos, output=tmp_path / "later", fails=True)


def test_no_fault_in_one_file_ends_a_batch(predict, photos, out, tmp_path, monkeypatch):
    predict(photos)
    masks = shutil.copytree(out / "masks", tmp_path / "masks")
    read_geometry = measuring.read_geometry
    monkeypatch.setattr(measuring, "read_geometry", lambda file: {"b": read_geometry(file)}[file.stem])
    assert "a.png: KeyError" in swinmamba("measure", masks, "-o", tmp_path / "later", fails=True)
    assert statuses(tmp_path / "later") == {"a": "failed", "b": "done"}


def test_an_id_of_digits_stays_as_it_is(predict, photos, out):
    predict((photos / "a.png").rename(photos / "561.png"), "--measure")
    assert {row["image"] for table in out.glob("*.csv") for row in read_table(table)} == {"561"}


def test_overlays_are_small_or_full_or_show_nothing_of_the_image(predict, photos, out, round_model):
    rows, columns = np.indices((2100, 2100))
    grey = np.asarray(Image.open(photos / "a.png").resize((2100, 2100)))
    image = grey * (np.hypot(rows - 1050, columns - 1050) < 1000)
    image[:100, :100] = 255  # where a name would be
    Image.fromarray(image).save(source := photos / "large.bmp")

    def pictures():
        return {str(path.relative_to(out)): Image.open(path) for path in out.glob("*/*.*g")}

    predict(source, model=round_model)
    assert pictures()["overlays/large.jpg"].size == (1050, 1050)
    predict(source, "--overlays", "full", model=round_model)
    assert {name: picture.size for name, picture in pictures().items()} == dict.fromkeys(
        ["masks/large.png", "overlays/large.png"], (2100, 2100)
    )
    predict(source, "--overlays", "none", "--measure", model=round_model)
    assert len(pictures()) == 3
    assert not any(picture.convert("L").getpixel((10, 10)) for picture in pictures().values())
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "previews/large.jpg" in page and "centre_lines/large.png" in page


def test_no_overlays_holds_for_the_whole_folder_and_for_later_runs(predict, photos, scan, out):
    predict(photos, "--windows")
    predict(photos / "a.png", "--overlays", "none")
    predict(scan)
    assert "--windows draws over" in predict(scan, "--windows", fails=True)
    assert {file.partition("/")[0] for file in contents(out) if "/" in file} == {
        "masks",
        "previews",
        "records",
    }
    assert len(list(out.glob("previews/*"))) == 4
