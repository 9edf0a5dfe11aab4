import shutil

import pytest
from commands import by_image, swinmamba

from nnunetv2_swinmamba.files.formats import read_geometry


def sizes(out):
    return {image: row["pixel_size"] or row["status"] for image, row in by_image(out).items()}


@pytest.mark.parametrize(
    "table",
    [
        b"image,pixel_size\na,0.01\nb.png,0.02\nscan,0.3\n",
        b"\xef\xbb\xbfCameras;;\r\n\r\nImage;Eye;Pixel size\r\n"
        b"a.png;OD;0,01\r\nphotos\\b.png;OS;2E-02\r\nscan.nii.gz;;0,3\r\n",
    ],
)
def test_each_image_gets_its_own_size(predict, photos, scan, out, tmp_path, table):
    (tmp_path / "sizes.csv").write_bytes(table)
    predict(photos, scan)
    swinmamba("measure", out, "-o", tmp_path / "later", "--pixel-size", tmp_path / "sizes.csv")
    predict(photos, scan, "--measure", "--pixel-size", tmp_path / "sizes.csv")
    predict(photos, scan, "--measure")
    expected = {"a": "0.01", "b": "0.02", "scan_frame001": "0.3", "scan_frame002": "0.3"}
    assert sizes(out) == sizes(tmp_path / "later") == expected


def test_a_missing_image_is_named_and_takes_no_namesakes_size(predict, photos, out, tmp_path):
    shutil.copytree(photos, photos / "other")
    (tmp_path / "sizes.csv").write_text("image,pixel_size\nphotos/a.png,0.01\nphotos/b,\nother_b,0.03\n")
    output = predict(photos, "--measure", "--pixel-size", tmp_path / "sizes.csv", fails=True)
    assert "gives no pixel_size for other_a" in output
    assert sizes(out) == {"a": "0.01", "b": "failed", "other_a": "failed", "other_b": "0.03"}


@pytest.mark.parametrize(("file_format", "name"), [("nifti", "scan.nii.gz"), ("tiff", "scan.tif")])
def test_a_stack_its_table_and_its_measurements_have_one_spacing(
    predict, scan, out, tmp_path, file_format, name
):
    for options, size, origin in (((), 0.2, "file"), (("--pixel-size", 0.05), 0.05, "option")):
        predict(scan, "--format", file_format, "--measure", *options)
        swinmamba("measure", out / "masks" / name, "-o", tmp_path / "later")
        for row in (*by_image(out).values(), *by_image(tmp_path / "later").values()):
            assert (row["pixel_size"], row["pixel_size_from"], row["status"]) == (str(size), origin, "done")
        geometry = read_geometry(out / "masks" / name)
        assert (*geometry.spacing[:2], geometry.frame_step) == pytest.approx((size, size, 2))
