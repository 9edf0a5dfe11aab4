"""People correct masks in other programs."""

import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK
from commands import STORED, by_image, contents, paint, read_table, swinmamba
from PIL import Image

from nnunetv2_swinmamba import measure
from nnunetv2_swinmamba.workflows.corrections import corrected_images


def measured(out, *options):
    swinmamba("measure", out, "-o", out.parent / "later", *options)
    return by_image(out.parent / "later")


def without_source(rows):
    return {image: row | {"source": "", "best_frame": ""} for image, row in rows.items()}


def edit_second_frame(stack):
    image = SimpleITK.ReadImage(stack)
    image[10:40, 30:34, 1] = 1
    SimpleITK.WriteImage(image, stack)
    return SimpleITK.GetArrayFromImage(image)


@pytest.mark.parametrize("mode", ["L", "1", "P", "RGB", "RGBA", "I;16"])
def test_a_mask_that_was_only_saved_again_keeps_its_field_spacing_and_status(predict, out, round_model, mode):
    command = STORED / "version4/pictures/round.tif", "--measure"
    predict(*command, model=round_model)
    before = by_image(out)
    Image.open(out / "masks/round.png").convert(mode).save(out / "masks/round.png")
    assert without_source(measured(out)) == without_source(before)
    assert measure(out / "masks/round.png").image["density"] == float(before["round"]["density"])
    predict(*command, model=round_model)
    assert by_image(out) == before
    row = before["round"]
    assert (row["status"], row["unit"], row["field_from"]) == ("done", "mm", "predict") and row["confidence"]
    lone = measured(shutil.copytree(out / "masks", out.parent / "elsewhere"))["round"]
    assert (lone["unit"], lone["field_from"], lone["field_area"]) == ("px", "whole image", "14400.0")


@pytest.mark.parametrize("value", [255, 1])
def test_an_edited_png_is_kept_and_measured_until_it_is_overwritten(predict, photos, out, value):
    predict(photos, "--measure")
    before = by_image(out)
    unedited = contents(out)
    vessels = paint(out / "masks/a.png", value)
    edited = (out / "masks/a.png").read_bytes()
    later = measured(out)
    predict(photos, "--measure")
    assert (out / "masks/a.png").read_bytes() == edited
    assert (out / "overlays/a.jpg").read_bytes() != unedited["overlays/a.jpg"]
    rows = by_image(out)
    assert (rows["a"]["status"], float(rows["a"]["area"])) == ("edited", vessels.sum())
    assert rows["b"] == before["b"]
    assert without_source(later) == without_source(rows)
    assert read_table(out / "segments.csv") == read_table(out.parent / "later/segments.csv")
    predict(photos, "--overwrite")
    assert contents(out) == unedited


def test_an_edit_counts_when_only_other_images_are_predicted(predict, photos, out):
    predict(photos / "a.png", "--measure")
    vessels = paint(out / "masks/a.png")
    predict(photos / "b.png")
    assert (by_image(out)["a"]["status"], float(by_image(out)["a"]["area"])) == ("edited", vessels.sum())


def test_a_stroke_beyond_the_field_is_named(predict, out, round_model):
    predict(STORED / "version4/pictures/round.tif", model=round_model)
    with Image.open(out / "masks/round.png") as mask:
        mask.paste(255, (0, 0, 3, 4))
        mask.save(out / "masks/round.png")
    assert "12 marked pixels lie outside the field" in measured(out)["round"]["cause"]


def test_a_mask_that_was_painted_into_classes_is_measured_by_them(predict, photos, out):
    predict(photos / "a.png")
    labels = np.array(Image.open(out / "masks/a.png")) // 255
    labels[:32] *= 2
    Image.fromarray(labels).save(out / "masks/a.png")
    measured(out, "--classes", "artery,vein")
    areas = {row["class"]: float(row["area"]) for row in read_table(out.parent / "later/images.csv")}
    assert areas == {"artery": np.sum(labels == 1), "vein": np.sum(labels == 2)}


def test_a_cropped_mask_is_named_kept_and_has_no_numbers(predict, photos, out):
    predict(photos, "--measure")
    Image.open(out / "masks/a.png").crop((0, 0, 50, 50)).save(out / "masks/a.png")
    assert "a.png: is 50×50 pixels" in predict(photos, "--measure", fails=True)
    assert [(row["status"], row["area"] != "") for row in read_table(out / "images.csv")] == [
        ("failed", False),
        ("done", True),
    ]
    assert Image.open(out / "masks/a.png").size == (50, 50)


def test_an_edited_stack_is_kept_and_measured(predict, scan, out):
    command = scan, "--format", "nifti", "--measure"
    predict(*command)
    before = by_image(out)
    frames = edit_second_frame(stack := out / "masks/scan.nii.gz")
    nibabel.save(nibabel.as_closest_canonical(nibabel.load(stack)), stack)  # mirrored, but in the same place
    edited = stack.read_bytes()
    later = measured(out)
    predict(*command)
    rows = by_image(out)
    assert without_source(rows) == without_source(later)
    assert without_source(rows)["scan_frame001"] == without_source(before)["scan_frame001"]
    assert rows["scan_frame002"]["status"] == "edited"
    assert float(rows["scan_frame002"]["area"]) == pytest.approx(frames[1].sum() * 0.2**2)
    predict(*command, "--pixel-size", 0.5)
    assert stack.read_bytes() == edited and not (out / "frames").exists()


def test_only_edited_frames_become_labels(predict, photos, scan, out, tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", "zip", photos)
    predict(archive, scan, "--format", "nifti")
    assert "no mask" in swinmamba(
        "finetune", "--corrected", out, "-m", "octa", "-o", tmp_path / "new", fails=True
    )
    frames = edit_second_frame(out / "masks/scan.nii.gz")
    for name, value in (("a", 1), ("b", None)):
        image = SimpleITK.ReadImage(out / f"masks/{name}.nii.gz")
        if value:
            image[:, 30:34, 0] = value
        SimpleITK.WriteImage(image, out / f"masks/{name}.nii.gz")
    with corrected_images(out, None) as data:
        first, second = data.cases
        assert [(case.name, case.group) for case in data.cases] == [("a", "a"), ("scan_frame002", "scan")]
        assert np.array_equal(Image.open(first.image), Image.open(photos / "a.png"))
        assert np.array_equal(data.read_label(second.label), frames[1])
    nibabel.save(nibabel.Nifti1Image(np.ones((56, 64, 2), np.uint8), np.eye(4)), scan)
    with corrected_images(out, None) as data:
        assert "no longer the image" in data.doubts[0]
