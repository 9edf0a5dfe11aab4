import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from placed_files import FINE, bar, item, save_dicom, save_nifti, save_nrrd

from nnunetv2_swinmamba import InputError, measure, read_frames

DETECTOR = {"ImagerPixelSpacing": [0.3, 0.3]}
ENHANCED = item(
    ProjectionPixelCalibrationSequence=[item(ObjectPixelSpacingInCenterOfBeam=[0.2, 0.2])],
    FramePixelDataPropertiesSequence=[item(**DETECTOR)],
)


def size_and_origin(path):
    row = measure(path).image
    return row["pixel_size"], row["pixel_size_from"]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"SharedFunctionalGroupsSequence": [ENHANCED]}, (0.2, "file")),
        ({"PerFrameFunctionalGroupsSequence": [ENHANCED]}, (0.2, "file")),
        (
            DETECTOR | {"PixelSpacing": [0.2, 0.2], "EstimatedRadiographicMagnificationFactor": 2},
            (0.2, "file"),
        ),
        (DETECTOR | {"EstimatedRadiographicMagnificationFactor": 1.5}, (0.2, "magnification")),
        (
            DETECTOR | {"DistanceSourceToDetector": 1200, "DistanceSourceToPatient": 800},
            (0.2, "magnification"),
        ),
        (DETECTOR | {"DistanceSourceToDetector": 1200, "DistanceSourceToPatient": 0}, (0.3, "detector")),
        (DETECTOR | {"PixelSpacing": [0.3, 0.3], "PixelAspectRatio": None}, (0.3, "detector")),
        ({"PixelSpacing": [0.1, 0.1], "NominalScannedPixelSpacing": [0.1, 0.1]}, (0.1, "film")),
        ({"PixelSpacing": 0.1, "PixelAspectRatio": [4, 4]}, (None, None)),
    ],
)
def test_dicom_gives_the_size_in_the_patient_and_its_origin(tmp_path, attributes, expected):
    assert size_and_origin(save_dicom(tmp_path / "a.dcm", bar(), **attributes)) == pytest.approx(expected)


def test_tall_pixels_without_a_size_are_measured_in_their_width(tmp_path):
    row = measure(save_dicom(tmp_path / "a.dcm", bar(), PixelAspectRatio=[2, 1])).image
    assert (row["unit"], row["pixel_size"]) == ("px", None)
    assert row["calibre"] == pytest.approx(measure(bar().repeat(2, axis=0)).image["calibre"], rel=0.05)


@pytest.mark.parametrize(
    "fields",
    [
        ["space dimension: 2", "space directions: (10,0) (0,10)", 'space units: "microns" "microns"'],
        ["space: RAS", "space directions: (10,0,0) (0,0,10)", 'space units: "µm" "µm" "µm"'],
        ["spacings: 10 0.001", 'units: "um" "cm"'],
    ],
)
def test_nrrd_units_are_honoured(tmp_path, fields):
    assert size_and_origin(save_nrrd(tmp_path / "a.nrrd", bar(), *fields)) == pytest.approx((0.01, "file"))


def test_an_unknown_unit_gives_no_size(tmp_path):
    path = save_nrrd(tmp_path / "a.nrrd", bar(), "spacings: 10 10", 'units: "deg" "deg"')
    assert size_and_origin(path) == (None, None)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (0.1, 0.1), "metadata": {"unit": "microns"}},
        {"imagej": True, "resolution": (0.1, 100), "metadata": {"unit": "\\u00B5m", "yunit": "mm"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 1e-5, "PhysicalSizeXUnit": "m", "PhysicalSizeY": 10}},
    ],
)
def test_tiff_units_are_honoured(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", bar(), **options)
    assert size_and_origin(tmp_path / "a.tif") == pytest.approx((0.01, "file"))


def test_a_turned_tiffs_sides_turn_with_it(tmp_path):
    options = {"imagej": True, "metadata": {"unit": "mm"}}
    tifffile.imwrite(tmp_path / "a.tif", bar(), resolution=(100, 50), **options)
    tifffile.imwrite(
        tmp_path / "b.tif", bar().T, resolution=(50, 100), extratags=[(274, "H", 1, 5)], **options
    )
    assert measure(tmp_path / "b.tif").image["length"] == measure(tmp_path / "a.tif").image["length"]


def test_an_ome_file_whose_metadata_lies_elsewhere_is_measured_in_pixels(tmp_path):
    description = '<?xml version="1.0"?><OME><BinaryOnly MetadataFile="a.companion.ome" UUID="1"/></OME>'
    tifffile.imwrite(tmp_path / "a.ome.tif", bar(), description=description, metadata=None)
    assert size_and_origin(tmp_path / "a.ome.tif") == (None, None)


@pytest.mark.parametrize(
    ("affine", "kind"),
    [
        (FINE, nibabel.Nifti2Image),
        (FINE + np.diag([0.0005, 0, 0], 1), nibabel.Nifti1Image),
        (FINE[[0, 2, 1, 3]], nibabel.Nifti1Image),
    ],
    ids=["NIfTI-2", "sheared", "coronal"],
)
def test_every_valid_nifti_is_read(tmp_path, affine, kind):
    path = save_nifti(tmp_path / "Müller.NII.GZ", bar(), affine, kind)
    assert np.array_equal(list(read_frames(path)), [bar()])
    assert size_and_origin(path) == (pytest.approx(0.01, rel=0.001), "file")


def test_a_niftis_scaling_is_applied_and_nan_is_background(tmp_path):
    image = nibabel.Nifti1Image(np.where(bar().T, -1, np.nan).astype(">f4"), FINE)
    image.header.set_slope_inter(-255, 0)
    image.to_filename(tmp_path / "a.nii")
    assert np.array_equal(list(read_frames(tmp_path / "a.nii")), [255 * bar()])


def test_the_named_nifti_is_read_and_not_its_twin(tmp_path):
    save_nifti(tmp_path / "m.nii", 1 - bar())
    assert np.array_equal(list(read_frames(save_nifti(tmp_path / "m.nii.gz", bar()))), [bar()])


@pytest.mark.parametrize(("shape", "frame_axis"), [((5, 48, 40), 0), ((30, 48, 48), 0), ((48, 40, 60), 2)])
def test_frames_may_lie_on_the_first_axis(tmp_path, shape, frame_axis):
    array = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    frames = list(read_frames(save_nifti(tmp_path / "a.nii", array.T)))
    assert np.array_equal(frames, np.moveaxis(array, frame_axis, 0).swapaxes(1, 2))


@pytest.mark.parametrize("layers", [2, 3])
def test_slicers_layers_are_taken_for_neither_alpha_nor_colour(tmp_path, layers):
    segments = np.dstack([bar()] * layers)[np.newaxis]
    with pytest.raises(InputError, match=f"{layers} layers"):
        measure(save_nrrd(tmp_path / "a.seg.nrrd", segments, "kinds: list domain domain domain"))


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii"])
def test_colour_is_read_as_itk_writes_it(tmp_path, name):
    colours = np.random.default_rng(0).integers(256, size=(2, 20, 30, 3), dtype=np.uint8)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(colours, isVector=True), tmp_path / name)
    assert np.array_equal(list(read_frames(tmp_path / name)), colours)
