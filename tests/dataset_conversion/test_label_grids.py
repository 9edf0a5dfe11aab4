import numpy as np
import pytest
from commands import swinmamba
from PIL import ExifTags, Image
from placed_files import FINE, bar, save_nifti, save_reoriented

from dataset_conversion.folder import labelled_images


@pytest.fixture
def convert(tmp_path, nnunet_folders):
    """Returns the first case's image and label, or the refusal."""
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()

    def run(fails=False):
        options = "-d", 1, "--name", "A", "--folds", 2
        output = swinmamba(
            "convert", "folder", tmp_path / "images", tmp_path / "labels", *options, fails=fails
        )
        files = sorted(nnunet_folders["nnUNet_raw"].glob("*/*Tr/a*.png"))
        return output if fails else [np.asarray(Image.open(file)) for file in files]

    return run


def save_turned(folder, stored, label, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for name in "ab":
        Image.fromarray(stored).save(folder / f"images/{name}.png", exif=exif)
        Image.fromarray(label).save(folder / f"labels/{name}.png")


def test_a_label_is_brought_onto_its_images_grid(tmp_path, convert):
    for name in ("a.nii", "b.nii"):
        save_reoriented(save_nifti(tmp_path / "images" / name, bar()), tmp_path / "labels" / name)
    assert np.array_equal(convert(), [bar(), bar()])


def test_a_label_that_lies_elsewhere_is_refused(tmp_path, convert):
    for name in ("a.nii", "b.nii"):
        save_nifti(tmp_path / "images" / name, bar())
        save_nifti(tmp_path / "labels" / name, bar(), FINE + 0.05 * np.eye(4, k=3))
    assert "another grid" in convert(fails=True)


@pytest.mark.parametrize("label", [bar(), np.rot90(bar(), -1)], ids=["stored", "upright"])
def test_the_size_tells_on_which_pixels_a_turned_pictures_label_was_drawn(tmp_path, convert, label):
    save_turned(tmp_path, bar(), label, 6)
    assert np.array_equal(convert(), [np.rot90(bar(), -1)] * 2)


@pytest.mark.parametrize(("stored", "orientation"), [(bar(40, 40), 6), (bar(), 3)])
def test_where_the_size_cannot_tell_the_turn_is_named(tmp_path, convert, stored, orientation):
    save_turned(tmp_path, stored, stored, orientation)
    assert "EXIF turn" in convert(fails=True)


def test_a_folder_may_be_partly_labelled_but_no_label_is_left_over(tmp_path):
    for name in ("images/a", "images/b", "images/c", "labels/a", "labels/c", "labels/d"):
        save_nifti(tmp_path / f"{name}.nii", bar())
    with labelled_images(
        tmp_path / "images", tmp_path / "labels", None, None, [], partly_labelled=True
    ) as found:
        assert [case.name for case in found.cases] == ["a", "c"]
        assert found.unlabelled == [tmp_path / "images/b.nii"]
        assert found.doubts == [f"{tmp_path / 'labels/d.nii'}: no image has a matching name"]
