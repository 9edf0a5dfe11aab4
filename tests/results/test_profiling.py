import base64
import hashlib
import re

import numpy as np
import pytest
import tifffile
from commands import contents, read_table, swinmamba
from drawn_vessels import through_centre
from PIL import Image

from nnunetv2_swinmamba import InputError, profile, read_frames
from nnunetv2_swinmamba.results.profiling import read_scene
from nnunetv2_swinmamba.results.records import Frame, Record, packed, write_record

POINTS = "--from", "192,112", "--to", "227,309"


def narrowed(stenosis):
    return through_centre(10, lambda run: 16 * (1 - stenosis / 100 * np.exp(-0.5 * ((run - 150) / 15) ** 2)))


def test_the_command_writes_both_tables_and_a_plot_and_replaces_nothing_unasked(tmp_path, out):
    Image.fromarray(narrowed(60)).save(mask := tmp_path / "mask.png")
    said = swinmamba("profile", mask, *POINTS, "-o", out, "--pixel-size", 0.25)
    (lesion,) = read_table(out / "lesion.csv")
    assert ",".join(lesion) == "unit,minimal_diameter,reference_diameter,stenosis,length,row,column"
    assert (lesion["unit"], float(lesion["reference_diameter"])) == ("mm", pytest.approx(4, rel=0.03))
    assert float(lesion["stenosis"]) == profile(mask, (192, 112), (227, 309)).lesion["stenosis"]
    assert f"{float(lesion['stenosis']):.0f} %" in said
    points = read_table(out / "profile.csv")
    assert ",".join(points[0]) == "distance,row,column,diameter,reference"
    assert float(points[-1]["distance"]) == pytest.approx(50, abs=0.5)
    assert Image.open(out / "profile.png").format == "PNG"

    before = contents(out)
    assert "--overwrite" in swinmamba("profile", mask, *POINTS, "-o", out, fails=True)
    assert contents(out) == before
    swinmamba("profile", mask, *POINTS, "-o", out, "--overwrite")
    assert read_table(out / "lesion.csv")[0]["unit"] == "px"


def test_a_stack_needs_a_frame(tmp_path, out):
    tifffile.imwrite(stack := tmp_path / "run.tif", np.stack([narrowed(40), narrowed(70)]) * np.uint8(255))
    for frame in ((), ("--frame", 3)):
        assert "from 1 to 2" in swinmamba("profile", stack, *POINTS, "-o", out, *frame, fails=True)
    assert not out.exists()
    assert profile(stack, (192, 112), (227, 309), frame=2).lesion["stenosis"] == pytest.approx(70, abs=5)


def test_bad_points_and_a_wrong_image_are_named(tmp_path, out):
    Image.fromarray(narrowed(60)).save(mask := tmp_path / "mask.png")
    for start, message in (
        ("192", "a row and a column"),
        ("112,192", "The start, 112,192, is off the vessel"),
    ):
        assert message in swinmamba(
            "profile", mask, "--from", start, "--to", "227,309", "-o", out, fails=True
        )
    with pytest.raises(InputError, match="The image has the shape"):
        profile(mask, (192, 112), (227, 309), image=np.zeros((50, 50)))


def test_a_bridge_of_predicts_leaves_empty_cells(tmp_path, out):
    mask = through_centre(0, 10)
    mask[:, 200:215] = False
    added = np.zeros_like(mask)
    added[209, 200:215] = True
    write_record(tmp_path, Record(name="a", frames=[Frame(name="a", shape=mask.shape, added=packed(added))]))
    (tmp_path / "masks").mkdir()
    Image.fromarray(mask | added).save(tmp_path / "masks/a.png")
    said = swinmamba("profile", tmp_path / "masks/a.png", "--from", "209,90", "--to", "209,330", "-o", out)
    assert "not known" in said
    assert read_table(out / "lesion.csv")[0]["stenosis"] == ""
    assert "" in [point["diameter"] for point in read_table(out / "profile.csv")]


@pytest.mark.parametrize(("form", "name"), [("nifti", "scan.nii.gz"), ("png", "scan_frame002.png")])
def test_a_mask_from_predict_brings_its_frame_and_spacing(predict, scan, out, form, name):
    predict(scan, "--format", form)
    scene = read_scene(out / "masks" / name, None, 2, None)
    assert np.array_equal(scene.image, list(read_frames(scan))[1])
    assert scene.spacing.rows == 0.2
    scan.unlink()
    assert read_scene(out / "masks" / name, None, 2, None).image is None


def test_the_report_lets_its_pointer_script_run_and_gives_it_the_masks_size(predict, scan, out):
    predict(scan)
    page = (out / "report.html").read_text()
    (script,) = re.findall("<script>(.*?)</script>", page, re.DOTALL)
    assert (
        f"script-src 'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" in page
    )
    assert 'data-rows="64" data-columns="56"' in page
