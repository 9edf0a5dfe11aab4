import json
import subprocess
import sys

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
import tifffile
from commands import by_image, read_table, swinmamba
from drawn_vessels import fork, through_centre
from PIL import Image
from placed_files import save_reoriented

from nnunetv2_swinmamba import measure
from nnunetv2_swinmamba.files.formats import read_geometry
from nnunetv2_swinmamba.results.records import Frame, Record, packed, write_record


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
    assert (empty["density"], empty["calibre"], empty["tortuosity"]) == ("0.0", "", "")
    assert [row["unit"] for row in read_table(out / "segments.csv") + read_table(out / "junctions.csv")] == [
        "mm"
    ] * 4
    features = json.loads((out / "graphs/=fork <b>#1.geojson").read_text())["features"]
    assert [feature["geometry"]["type"] for feature in features] == ["LineString"] * 3 + ["Point"]
    for feature, row in zip(features, read_table(out / "segments.csv"), strict=False):  # as QuPath reads it
        assert feature["properties"]["classification"] == {"name": "vessel"}
        assert feature["properties"]["measurements"]["calibre"] == float(row["calibre"])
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
    mask[:, 110:310], added = False, np.zeros_like(mask)
    added[209, 110:310] = True
    outline = [(0, 100), (420, 100), (420, 299.5), (0, 299.5)]
    frame = Frame(name="a", shape=mask.shape, added=packed(added), outline=outline)
    write_record(tmp_path, Record(name="a", frames=[frame]))
    (tmp_path / "masks").mkdir()
    Image.fromarray(mask | added).save(tmp_path / "masks/a.png")
    swinmamba("measure", tmp_path / "masks/a.png", "-o", tmp_path / "out")
    assert float(read_table(tmp_path / "out/segments.csv")[0]["calibre"]) == pytest.approx(10, abs=0.5)
    assert measure(tmp_path / "masks/a.png").image["field_area"] == 200 * 420


def test_a_field_is_given_and_a_region_has_an_area_but_no_length(tmp_path):
    labels = through_centre(0, 10).astype(np.uint8)
    labels[20:60, 20:70] = 2
    Image.fromarray(labels).save(tmp_path / "a.png")
    Image.fromarray(np.indices(labels.shape)[0] < 300).save(tmp_path / "field.png")
    options = "--classes", "vessel,disc", "--region", "disc", "--field-of-view", tmp_path / "field.png"
    swinmamba("measure", tmp_path / "a.png", "-o", tmp_path / "out", *options)
    vessel, disc = read_table(tmp_path / "out/images.csv")
    assert (vessel["segments"], vessel["field_area"], vessel["field_from"]) == ("1", "126000.0", "option")
    assert (disc["area"], disc["length"], disc["segments"]) == ("2000.0", "", "")


def test_a_field_or_a_label_that_is_stored_upside_down_lies_over_a_png_mask(predict, scan, out, tmp_path):
    picture = nibabel.load(scan).slicer[..., :1]
    picture.to_filename(scan)
    predict(scan)
    mask = np.asarray(Image.open(out / "masks/scan.png")) > 0
    field = np.indices(mask.shape)[0] < 20
    for name, pixels in (("field", field), ("label", mask)):
        nibabel.Nifti1Image(pixels.T.astype(np.uint8), picture.affine).to_filename(tmp_path / f"{name}.nii")
        save_reoriented(tmp_path / f"{name}.nii", tmp_path / name / "scan.nii")
    swinmamba("measure", out, "-o", tmp_path / "later", "--field-of-view", tmp_path / "field")
    assert float(by_image(tmp_path / "later")["scan"]["density"]) == pytest.approx(mask[field].mean(), 1e-5)
    assert "1.0000" in swinmamba("evaluate", out, tmp_path / "label")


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
    assert [read_geometry(file).spacing for file in tmp_path.glob("unknown*")] == [None, None]
    dataset.ImagerPixelSpacing = [0.25, 0.25]
    dataset.save_as(tmp_path / "a.dcm")
    assert measure(tmp_path / "a.dcm").image["pixel_size_from"] == "detector"
