"""Output folders that releases wrote from generated pictures. Never regenerate these files.

version2 has 0.2.1's, version4 has 0.4.0's, without their large pictures of centre lines, and version5 has
0.5.0's.
"""

import json
import shutil

import numpy as np
import pytest
import SimpleITK
from commands import STORED, by_image, contents, edited_json, paint, read_table, swinmamba
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from nnunetv2_swinmamba import measure

PICTURES = STORED / "version4/pictures"
NUMBERS = ("unit", "pixel_size", "field_area", "density", "length", "calibre", "fractal_dimension")


def numbers(row):
    return [row[column] for column in NUMBERS]


def test_a_folder_of_0_2_1_is_scored_measured_and_continued_but_keeps_its_release(
    predict, photos, out, tmp_path, monkeypatch
):
    shutil.copytree(STORED / "version2/predicted", out)
    before = contents(out)
    monkeypatch.chdir(STORED)
    assert "1.0000" in swinmamba("evaluate", out, STORED / "version2/predicted/masks")
    swinmamba("measure", out, "-o", tmp_path / "later")
    assert contents(out) == before
    command = "image.png", photos / "a.png", "--probabilities", "--tile-step", 0.5, "--measure"
    predict(*command, model="version2/exported")
    del before["prediction.json"]
    assert before.items() <= contents(out).items()
    old, new = by_image(out)["image"], by_image(out)["a"]
    assert (old["status"], old["release"], old["source"]) == ("done", "0.2.1", str(STORED / "image.png"))
    assert numbers(old) == numbers(by_image(tmp_path / "later")["image"])
    assert new["release"] != "0.2.1"
    assert "releases" in swinmamba(
        "evaluate", out, shutil.copytree(out / "masks", tmp_path / "l"), fails=True
    )
    predict(*command, "--overwrite", model="version2/exported")
    assert by_image(out)["image"]["run"] == new["run"]


def test_a_folder_of_0_4_0_keeps_its_field_spacing_and_failures(predict, round_model, out, tmp_path):
    shutil.copytree(STORED / "version4/predicted", out)
    expected = by_image(out)["round"]
    segments = read_table(out / "segments.csv")
    mask = (out / "masks/round.png").read_bytes()
    lone = shutil.copy(out / "masks/round.png", tmp_path)
    assert measure(lone).image["density"] == float(expected["density"])
    assert "1.0000" in swinmamba("evaluate", out, lone)
    swinmamba("measure", out, "-o", tmp_path / "later")
    predict(PICTURES / "round.tif", model=round_model)
    for folder in (out, tmp_path / "later"):
        rows = by_image(folder)
        assert numbers(rows["round"]) == numbers(expected)
        assert [rows["round"][key] for key in ("status", "confidence", "release")] == [
            "done",
            "0.851",
            "0.4.0",
        ]
        assert rows["empty"]["status"] == "failed"
        assert [row["calibre"] for row in read_table(folder / "segments.csv")] == [
            row["calibre"] for row in segments
        ]
    assert (out / "masks/round.png").read_bytes() == mask and not (out / "prediction.json").exists()


@pytest.mark.parametrize("keeps_text", [True, False])
def test_an_edit_from_before_the_migration_counts(predict, round_model, out, keeps_text):
    shutil.copytree(STORED / "version4/predicted", out)
    field_area = by_image(out)["round"]["field_area"]
    text = PngInfo()
    for key, value in Image.open(out / "masks/round.png").text.items() if keeps_text else ():
        text.add_text(key, value)
    vessels = paint(out / "masks/round.png", pnginfo=text)
    assert measure(out / "masks/round.png").image["pixel_size"] == 0.02
    predict(PICTURES / "round.tif", model=round_model)
    row = by_image(out)["round"]
    assert row["status"] == "edited"
    assert float(row["area"]) == pytest.approx(vessels.sum() * 0.02**2)
    assert float(row["field_area"]) == pytest.approx(float(field_area), rel=0.01)


def test_a_stack_of_0_4_0_becomes_the_only_copy(predict, out, tmp_path):
    shutil.copytree(STORED / "version4/stacked", out)
    later = shutil.copytree(STORED / "version4/measured", tmp_path / "later")
    expected = by_image(later)
    stack = SimpleITK.ReadImage(out / "masks/run.nii.gz")
    stack[:, 20:24, 1] = 1
    SimpleITK.WriteImage(stack, out / "masks/run.nii.gz")
    swinmamba("measure", out, "-o", later)
    predict(PICTURES / "run.nii.gz", "--format", "nifti", "--measure")
    for first, second in (by_image(folder).values() for folder in (out, later)):
        assert numbers(first) == numbers(expected["run_frame001"])
        assert (first["status"], second["status"]) == ("done", "edited")
        assert float(second["density"]) == pytest.approx(np.mean(SimpleITK.GetArrayFromImage(stack)[1]), 1e-5)
    assert not (out / "frames").exists()


def test_an_edit_to_a_stacks_copy_is_not_dropped(predict, out):
    shutil.copytree(STORED / "version4/stacked", out)
    paint(out / "frames/run_frame001.png", 0)
    paint(out / "frames/run_frame002.png")
    command = PICTURES / "run.nii.gz", "--format", "nifti"
    assert "png was edited" in predict(*command, fails=True)
    assert len(list(out.glob("frames/*"))) == 2


def test_the_journal_of_a_killed_run_is_merged(predict, round_model, out):
    shutil.copytree(STORED / "version4/predicted", out)
    with edited_json(out / "prediction.json") as record:
        entry = {"source": record["masks"].pop("round.png"), "facts": record["facts"].pop("round.png")}
    entry |= {"mask": "round.png", "stamp": Image.open(out / "masks/round.png").text["swinmamba"]}
    (out / "prediction.part-0-of-1.jsonl").write_text(json.dumps(entry) + '\n{"sour')
    predict(PICTURES / "round.tif", model=round_model)
    assert by_image(out)["round"]["confidence"] == "0.851" and not list(out.glob("prediction*"))


def test_a_folder_of_0_5_0_keeps_its_model_masks_and_layers(predict, out, tmp_path):
    shutil.copytree(STORED / "version5/predicted", out)
    expected = by_image(out)["round"]
    files = (out / folder / "round.png" for folder in ("masks", "artery_vein", "records"))
    editable = {file: file.read_bytes() for file in files}
    assert "1.0000" in swinmamba("evaluate", out, out / "masks/round.png")
    swinmamba("measure", out, "-o", tmp_path / "later")
    swinmamba("export", STORED / "version5/exported", "-o", tmp_path / "model", "--field-diameter", 112)
    predict(PICTURES / "round.tif", model=tmp_path / "model")
    kept = ("status", "release", "run", "confidence", "pixel_size", "field_area", "density")
    for folder in (out, tmp_path / "later"):
        assert [by_image(folder)["round"][column] for column in kept] == [expected[column] for column in kept]
        assert by_image(folder)["empty"]["status"] == "failed"
        assert "artery" in {row["vessel"] for row in read_table(folder / "segments.csv")}
    assert editable == {file: file.read_bytes() for file in editable}
    paint(out / "masks/round.png")
    predict(PICTURES / "round.tif", model=tmp_path / "model")
    assert by_image(out)["round"]["status"] == "edited"
