import json
import subprocess
import sys

import numpy as np
import pydicom
import pytest
import SimpleITK
import tifffile
from commands import read_table, swinmamba
from drawn_vessels import fork, through_centre
from PIL import Image

from nnunetv2_swinmamba import measure
from nnunetv2_swinmamba.files.mask_notes import NOTES_KEY, MaskNotes, packed
from nnunetv2_swinmamba.files.spacing import read_spacing
from nnunetv2_swinmamba.files.stamps import stamped_png


@pytest.fixture
def masks(tmp_path):
    (folder := tmp_path / "masks").mkdir()
    Image.fromarray(fork(10, 70, 12, (9, 7))).save(folder / "=fork <b>#1.png")
    Image.new("L", (50, 50)).save(folder / "empty.png")
    return folder


def test_the_command_writes_tables_graphs_and_a_page_without_torch(masks, tmp_path):
    script = "import sys; from nnunetv2_swinmamba.cli import main; sys.modules['torch'] = None; main()"
    out = tmp_path / "out"
    subprocess.run(
        [sys.executable, "-c", script, "measure", masks, "-o", out, "--pixel-size", "0.01"], check=True
    )
    forked, empty = read_table(out / "images.csv")
    assert (forked["image"], forked["unit"], forked["bifurcations"]) == ("'=fork <b>#1", "mm", "1")
    assert float(forked["length"]) == pytest.approx(5.1, rel=0.01)
    assert (empty["density"], empty["calibre"], empty["angle"]) == ("0.0", "", "")
    assert [row["unit"] for row in read_table(out / "segments.csv") + read_table(out / "junctions.csv")] == [
        "mm"
    ] * 4
    features = json.loads((out / "graphs/=fork <b>#1.geojson").read_text())["features"]
    assert [feature["geometry"]["type"] for feature in features] == ["LineString"] * 3 + ["Point"]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and "centre_lines/%3Dfork%20%3Cb%3E%231.png" in page


def test_a_bad_mask_is_named_and_nothing_of_the_users_is_replaced(masks, tmp_path):
    Image.new("L", (50, 50), 1).save(masks / "full.png")
    for _ in range(2):
        assert "full.png: is nearly all vessel" in swinmamba(
            "measure", masks, "-o", masks / "out", fails=True
        )
        assert [bool(row["cause"]) for row in read_table(masks / "out/images.csv")] == [False, False, True]
    for name in ("segments.csv", "report.html"):
        (tmp_path / name).write_text("mine")
        assert "of ours" in swinmamba("measure", masks / "empty.png", "-o", tmp_path, fails=True)
        assert (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()
    assert "positive number" in swinmamba(
        "measure", masks, "-o", tmp_path / "o", "--pixel-size", 0, fails=True
    )


def test_a_mask_from_predict_brings_its_bridges_and_its_field(tmp_path):
    mask = through_centre(0, 10)
    mask[:, 200:215], added = False, np.zeros_like(mask)
    added[209, 200:215] = True
    notes = MaskNotes(
        shape=mask.shape, added=packed(added), outline=[(0, 100), (420, 100), (420, 299.5), (0, 299.5)]
    )
    (tmp_path / "a.png").write_bytes(
        stamped_png((mask | added) * np.uint8(255), "", {NOTES_KEY: notes.model_dump_json()})
    )
    swinmamba("measure", tmp_path / "a.png", "-o", tmp_path / "out")
    assert float(read_table(tmp_path / "out/segments.csv")[0]["narrowest"]) > 0.9
    assert measure(tmp_path / "a.png").image["field_area"] == 200 * 420


def test_measuring_at_once_or_later_gives_one_table(model, unseen, tmp_path):
    out = tmp_path / "out"
    for options in ((), ("--measure", "--pixel-size", 0.5), ("--measure",), ("--probabilities",)):
        swinmamba("predict", unseen, "-m", model, "-o", out, *options)
    swinmamba("measure", out, "-o", tmp_path / "later")
    assert read_table(out / "segments.csv") == read_table(tmp_path / "later/segments.csv") != []
    at_once, later = (read_table(folder / "images.csv")[0] for folder in (out, tmp_path / "later"))
    assert (at_once["calibre"], at_once["unit"]) == (later["calibre"], "px")


def test_the_files_own_spacing_is_used_and_the_detectors_named(tmp_path):
    image = SimpleITK.GetImageFromArray(through_centre(20, 10).astype(np.uint8))
    SimpleITK.WriteImage(image, tmp_path / "unknown.nii.gz")
    image.SetSpacing((0.25, 0.25))
    for name in ("a.nrrd", "a.nii", "a.dcm"):
        SimpleITK.WriteImage(image, tmp_path / name)
    pixels = SimpleITK.GetArrayFromImage(image)
    tifffile.imwrite(
        tmp_path / "a.tif", pixels, imagej=True, resolution=(0.004, 0.004), metadata={"unit": "um"}
    )
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata={"PhysicalSizeX": 250, "PhysicalSizeY": 250})
    tifffile.imwrite(tmp_path / "unknown.tif", pixels, resolution=(300, 300), resolutionunit="INCH")
    dataset = pydicom.dcmread(tmp_path / "a.dcm")
    dataset.PixelSpacing = [0.25, 0.25]
    dataset.save_as(tmp_path / "a.dcm")
    for file in tmp_path.glob("a.*"):
        assert measure(file).image["calibre"] == pytest.approx(2.5, rel=0.03), file
    assert [read_spacing(file) for file in tmp_path.glob("unknown*")] == [None, None]
    dataset.ImagerPixelSpacing = [0.25, 0.25]
    dataset.save_as(tmp_path / "a.dcm")
    assert measure(tmp_path / "a.dcm").image["pixel_size_from"] == "detector"
