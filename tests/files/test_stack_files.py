import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from commands import files_limited_to
from placed_files import FINE, bar, save_dicom, save_nifti, save_reoriented
from scipy.spatial.transform import Rotation

from nnunetv2_swinmamba import InputError
from nnunetv2_swinmamba.files.formats import read_geometry
from nnunetv2_swinmamba.files.labels import read_label_frames
from nnunetv2_swinmamba.files.stacks import write_stack

MASKS = np.stack([bar(), bar()[::-1]])
OBLIQUE = nibabel.affines.from_matvec(
    Rotation.from_rotvec([0.3, 0.5, 0.7]).as_matrix() * [0.01, 0.012, 2], [10, -20, 5]
)


def stack_for(source, name="stack.nii.gz", pixel_size=None):
    geometry = read_geometry(source).with_pixel_size(pixel_size)
    write_stack(source.with_name(name), read_label_frames(source), geometry)
    return source.with_name(name)


@pytest.mark.parametrize("masks", [bar(), MASKS, MASKS[:, np.newaxis], MASKS.transpose(1, 2, 0)])
@pytest.mark.parametrize("codes", [(0, 0), (0, 2), (1, 4)])
def test_a_stack_has_a_nifti_sources_axes_affines_and_codes(tmp_path, masks, codes):
    source = nibabel.Nifti1Image(masks.T, None)
    source.set_qform(np.diag([-0.01, 0.012, 2, 1]), codes[0])
    source.set_sform(OBLIQUE, codes[1])
    source.header["descrip"] = "Jane Doe"
    source.to_filename(tmp_path / "a.nii")
    stack = nibabel.load(stack_for(tmp_path / "a.nii"))
    assert np.array_equal(stack.dataobj, masks.T)
    assert (stack.header["qform_code"], stack.header["sform_code"], stack.header["descrip"]) == (*codes, b"")
    assert np.array_equal(stack.get_qform(), source.get_qform())
    assert np.array_equal(stack.get_sform(), source.get_sform())


@pytest.fixture(params=["dicom", "imagej", "microns"])
def source(request, tmp_path):
    """Rows of 0.012 mm, columns of 0.01 mm and slices of 2 mm."""
    if request.param == "dicom":
        sizes = {"PixelSpacing": [0.012, 0.01], "ImagerPixelSpacing": [0.3, 0.3], "SpacingBetweenSlices": 2}
        return save_dicom(tmp_path / "a.dcm", MASKS, **sizes)
    if request.param == "imagej":
        metadata = {"axes": "ZYX", "unit": "mm", "spacing": 2}
        tifffile.imwrite(
            tmp_path / "a.tif", MASKS, imagej=True, resolution=(100, 1 / 0.012), metadata=metadata
        )
        return tmp_path / "a.tif"
    image = nibabel.Nifti1Image(MASKS.T, np.diag([10, 12, 2000, 1]))
    image.header.set_xyzt_units("micron")
    image.to_filename(tmp_path / "a.nii")
    return tmp_path / "a.nii"


@pytest.mark.parametrize("name", ["stack.nii.gz", "stack.tif"])
@pytest.mark.parametrize(("given", "sides"), [(None, (0.01, 0.012)), (0.05, (0.05, 0.05))])
def test_a_stack_has_the_spacing_that_is_measured_with(source, name, given, sides):
    stack = stack_for(source, name, given)
    geometry = read_geometry(stack)
    assert (geometry.spacing.columns, geometry.spacing.rows, geometry.frame_step) == (*sides, 2)
    assert SimpleITK.ReadImage(stack).GetSpacing()[:2] == pytest.approx(sides)
    assert stack_for(source, f"again-{name}", given).read_bytes() == stack.read_bytes()


@pytest.mark.parametrize("given", [None, 0.05])
@pytest.mark.parametrize("orientation", [[(0, -1), (1, -1), (2, 1)], [(2, 1), (0, -1), (1, -1)]])
def test_a_stack_that_an_editor_reoriented_is_read_back_as_it_was(source, given, orientation):
    edited = save_reoriented(stack_for(source, pixel_size=given), source.with_name("b.nii"), orientation)
    geometry = read_geometry(source).with_pixel_size(given)
    assert np.array_equal(list(read_label_frames(edited, onto=geometry, is_ours=True)), MASKS)


@pytest.mark.parametrize(
    ("image", "label"), [(FINE, OBLIQUE), (FINE, 2 * FINE), (np.eye(4), np.eye(4) + np.eye(4, k=3))]
)
def test_a_label_on_another_grid_is_refused(tmp_path, image, label):
    grid = read_geometry(save_nifti(tmp_path / "image.nii", MASKS, image))
    with pytest.raises(InputError, match="another grid"):
        list(read_label_frames(save_nifti(tmp_path / "label.nii", MASKS, label), onto=grid))


@pytest.mark.parametrize("blank", [None, np.eye(4)])
def test_a_label_without_a_place_pairs_pixel_by_pixel(tmp_path, blank):
    grid = read_geometry(save_nifti(tmp_path / "image.nii", MASKS, OBLIQUE))
    label = save_nifti(tmp_path / "label.nii", MASKS, blank)
    assert np.array_equal(list(read_label_frames(label, onto=grid)), MASKS)


@pytest.mark.parametrize("name", ["stack.nii.gz", "stack.tif"])
def test_a_full_disk_is_an_error_and_the_good_stack_stays(tmp_path, name):
    source = save_nifti(tmp_path / "a.nii", MASKS)
    good = stack_for(source, name).read_bytes()
    with files_limited_to(len(good) // 2), pytest.raises(OSError, match=name):
        stack_for(source, name)
    assert (tmp_path / name).read_bytes() == good
