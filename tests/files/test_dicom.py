import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_color_lut
from saved_forms import colour_picture, dicom, grey_picture

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import canonical_image, read_frames

PYDICOMS_OWN = Path(pydicom.__file__).parent / "data" / "test_files"
RUN = grey_picture(shape=(3, 40, 56))


def opened(path):
    with warnings.catch_warnings(action="ignore"):
        return pydicom.dcmread(path, force=True)


def frames_of(path):
    return np.stack(list(read_frames(path)))


def edited(path, syntax=None, **elements):
    dataset = opened(path)
    dataset.update(elements)
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset["PixelData"].VR = "OB"
    dataset.save_as(path)
    return path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        path.name
        for path in sorted(PYDICOMS_OWN.glob("*.dcm"))
        if b"\xe0\x7f\x10\0" in path.read_bytes() or "PixelData" in opened(path)
    ],
)
def test_pydicoms_own_files_are_read_as_it_reads_them_or_refused_by_their_form(name):
    try:
        frames, refusal = list(read_frames(PYDICOMS_OWN / name)), ""
    except InputError as error:
        frames, refusal = [], str(error)
    dataset = opened(PYDICOMS_OWN / name)
    try:
        pixels = dataset.pixel_array
    except (AttributeError, RuntimeError, ValueError):
        syntax = dataset.file_meta.get("TransferSyntaxUID")
        assert (f"({syntax.name}, " if syntax else "damaged") in refusal
        return
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    expected = pixels if int(dataset.get("NumberOfFrames") or 1) > 1 else pixels[None]
    np.testing.assert_array_equal(frames, list(map(canonical_image, expected)), refusal)


@pytest.mark.parametrize(
    "name", ["MR_small_jpeg_ls_lossless.dcm", "MR_small_jp2klossless.dcm", "MR_small_RLE.dcm"]
)
def test_lossless_copies_equal_the_plain_file(name):
    np.testing.assert_array_equal(frames_of(PYDICOMS_OWN / name), frames_of(PYDICOMS_OWN / "MR_small.dcm"))


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lambda x: imagecodecs.jpeg8_encode(x, lossless=True, outcolorspace="RGB")),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda x: imagecodecs.jpeg2k_encode(x, codecformat="j2k", reversible=True)),
    ],
)
def test_deep_colour_survives_every_lossless_compression(tmp_path, syntax, encode):
    deep = colour_picture().astype(np.uint16) * 16
    path = dicom(tmp_path / "a.dcm", deep[None], "RGB", bits=12)
    np.testing.assert_array_equal(
        frames_of(edited(path, syntax, PixelData=encapsulate([encode(deep)])))[0], colour_picture()
    )


def test_a_jfif_jpeg_that_is_tagged_rgb_keeps_its_colours(tmp_path):
    orange = np.full((16, 16, 3), (200, 90, 20), np.uint8)
    path = dicom(tmp_path / "a.dcm", orange[None], "RGB")
    edited(path, uid.JPEGBaseline8Bit, PixelData=encapsulate([imagecodecs.jpeg8_encode(orange, level=95)]))
    assert np.abs(frames_of(path)[0] - orange.astype(int)).max() <= 2


def test_a_run_in_several_fragments_for_each_frame(tmp_path):
    frames = [imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True) for frame in RUN]
    fragments = encapsulate(frames, fragments_per_frame=3, has_bot=False)
    np.testing.assert_array_equal(
        frames_of(edited(dicom(tmp_path / "a", RUN), uid.JPEG2000Lossless, PixelData=fragments)), RUN
    )


@pytest.mark.parametrize(
    ("stored", "elements"),
    [
        (RUN, {"FrameTime": 0, "FrameIncrementPointer": 0x00181063}),
        (255 - RUN, {"PresentationLUTShape": "INVERSE"}),
        (255 - RUN, {"PresentationLUTShape": "INVERSE", "PhotometricInterpretation": "MONOCHROME1"}),
        (255 - RUN, {"RescaleSlope": -1, "RescaleIntercept": 255}),
    ],
    ids=["no frame time", "inverse", "inverse and monochrome1", "negative slope"],
)
def test_a_run_reads_as_a_viewer_shows_it(tmp_path, stored, elements):
    np.testing.assert_array_equal(frames_of(edited(dicom(tmp_path / "a", stored), **elements)), RUN)


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("declared", [2, 5])
def test_a_run_with_another_number_of_frames_than_it_declares_is_refused(tmp_path, declared, jpeg):
    path = dicom(tmp_path / "a", RUN, claimed_shape=(declared, 40, 56), jpeg=jpeg)
    with pytest.raises(InputError, match=r"damaged .*MONOCHROME2, 8 bits"):
        frames_of(path)


@pytest.mark.parametrize(
    "name",
    ["JPGExtended.dcm", "SC_rgb_jpeg_gdcm.dcm", "SC_rgb_jls_lossy_line.dcm", "SC_rgb_jls_lossy_sample.dcm"],
)
def test_what_our_plugin_decodes_agrees_with_gdcm(name):
    expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(PYDICOMS_OWN / name))[0]
    np.testing.assert_array_equal(frames_of(PYDICOMS_OWN / name)[0], canonical_image(expected))
