import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from saved_forms import (
    ANY_PICTURE,
    GREY_PICTURE,
    colour_picture,
    deep_png,
    dicom,
    grey_picture,
    netpbm,
    pillow,
    turned,
)

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.discovery import find_images
from nnunetv2_swinmamba.files.images import (
    canonical_image,
    count_frames,
    read_frames,
    read_image,
    to_channels,
    to_display,
)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("name", GREY_PICTURE)
def test_every_form_of_a_grey_picture_is_found_and_reads_as_the_clean_one(tmp_path, name):
    GREY_PICTURE[name](tmp_path / name, grey_picture())
    (path,) = find_images([tmp_path])
    assert_same(read_image(path), grey_picture())


@pytest.mark.parametrize("name", ANY_PICTURE)
def test_every_form_of_a_colour_picture_reads_as_the_clean_one(tmp_path, name):
    ANY_PICTURE[name](tmp_path / name, colour_picture())
    assert_same(read_image(tmp_path / name), colour_picture())


@pytest.mark.parametrize(("name", "mode"), [("a.JPG", "RGB"), ("a.jpeg", "CMYK"), ("a.tif", "YCbCr")])
def test_jpeg_differs_only_by_its_loss(tmp_path, name, mode):
    smooth = np.array(Image.fromarray(colour_picture()[:4, :5]).resize((160, 128), Image.Resampling.BICUBIC))
    path = pillow(tmp_path / name, smooth, mode, quality=98, compression="jpeg")
    assert np.abs(read_image(path) - smooth.astype(int)).mean() < 2


def test_a_turned_jpeg_reads_as_a_viewer_shows_it(tmp_path):
    turned(tmp_path / "a.jpg", colour_picture(), 6)
    with Image.open(tmp_path / "a.jpg") as image:
        assert_same(read_image(tmp_path / "a.jpg"), np.array(ImageOps.exif_transpose(image)))


def test_previews_are_not_frames(tmp_path):
    pillow(
        tmp_path / "a.jpg",
        grey_picture(),
        format="MPO",
        save_all=True,
        append_images=[Image.new("L", (8, 8))],
    )
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(grey_picture()[::4, ::4], subfiletype=1)
        tiff.write(grey_picture())
    assert read_image(tmp_path / "a.jpg").shape == read_image(tmp_path / "a.tif").shape == (40, 56)


DEEP_FORMS = {
    "a.png": deep_png,
    "shifted rgb.png": lambda path, x: deep_png(path, np.dstack([x << 4] * 3)),
    "a.pgm": lambda path, x: netpbm(path, x, 4095),
    "float.tif": lambda path, x: tifffile.imwrite(path, x / np.float32(4096)),
    "monochrome1.dcm": lambda path, x: dicom(path, 4095 - x[None], "MONOCHROME1", bits=12),
    "signed.dcm": lambda path, x: dicom(path, x[None].astype(np.int16) - 2048),
}


@pytest.mark.parametrize("name", DEEP_FORMS)
def test_real_depth_is_kept_and_is_the_same_in_every_form(tmp_path, name):
    deep = np.random.default_rng(0).integers(100, 4000, (40, 56), dtype=np.uint16)
    DEEP_FORMS[name](tmp_path / name, deep)
    image = read_image(tmp_path / name)
    assert_same(image, canonical_image(deep))
    assert_same(np.argsort(image, axis=None, stable=True), np.argsort(deep, axis=None, stable=True))


@pytest.mark.parametrize("scale", [1e-9, -1.0, 1e30])
def test_floats_of_any_range_keep_their_levels(scale):
    assert len(np.unique(canonical_image(grey_picture() * scale))) == len(np.unique(grey_picture()))


RUNS = {
    "XA0001": dicom,
    "monochrome1.dcm": lambda path, x: dicom(path, 255 - x, "MONOCHROME1"),
    "jpeg.dcm": lambda path, x: dicom(path, x, jpeg=True),
    "stack.tif": lambda path, x: tifffile.imwrite(path, x, photometric="minisblack"),
    "imagej.tif": lambda path, x: tifffile.imwrite(path, x, imagej=True, metadata={"axes": "TYX"}),
    "film.gif": lambda path, x: pillow(path, x[0], save_all=True, append_images=map(Image.fromarray, x[1:])),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_of_three_frames_is_not_taken_for_colour(tmp_path, name):
    run, path = grey_picture(shape=(3, 40, 56)), tmp_path / name
    RUNS[name](path, run)
    assert count_frames(path) == 3
    assert_same(np.stack(list(read_frames(path))), run)
    with pytest.raises(InputError, match=f"{name}: holds 3 frames"):
        read_image(path)


@pytest.mark.parametrize("kept", [0, 0.02, 0.6, 0.9])
@pytest.mark.parametrize("name", ["a.jpg", *GREY_PICTURE, *RUNS])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = tmp_path / name
    if name in RUNS:
        RUNS[name](path, grey_picture(shape=(3, 100, 120)))
    else:
        GREY_PICTURE.get(name, pillow)(path, grey_picture(shape=(100, 120)))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: .*damaged"):
        list(read_frames(path))


def test_a_compressed_run_cut_between_frames_is_not_completed(tmp_path):
    path = dicom(tmp_path / "run", grey_picture(shape=(2, 16, 16)), jpeg=True)
    data = path.read_bytes()
    path.write_bytes(data[: data.rindex(b"\xfe\xff\0\xe0")])
    with pytest.raises(InputError, match="run: is truncated"):
        list(read_frames(path))


def test_a_missing_file_and_nan_are_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.tif: No such file"):
        read_image(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"a\.tif: .*NaN"):
        read_image(pillow(tmp_path / "a.tif", np.full((4, 4), np.nan, np.float32)))


def claim_size(path, side):
    """A small file whose header promises side × side pixels: decoding it would report damage instead."""
    if path.suffix == ".dcm":
        dicom(path, grey_picture()[None], claimed_shape=(1, side, side))
    elif path.suffix == ".pgm":
        path.write_text(f"P5 {side} {side} 255 ")
    elif path.suffix == ".tif":
        with tifffile.TiffFile(pillow(path, grey_picture()), mode="r+") as tiff:
            for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                tiff.pages[0].tags[tag].overwrite(side)
    else:
        data = bytearray(pillow(path, grey_picture()).read_bytes())
        layout = {".png": (">II", 16), ".bmp": ("<II", 18), ".gif": ("<HH", 6)}
        form, offset = layout.get(path.suffix) or (">HH", data.index(b"\xff\xc0") + 5)
        struct.pack_into(form, data, offset, side, side)
        if path.suffix == ".png":
            struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
        path.write_bytes(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [10_001, 60_000])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".gif", ".pgm", ".tif", ".dcm"])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, suffix, side):
    claim_size(tmp_path / f"huge{suffix}", side)
    with pytest.raises(InputError, match=f"huge{suffix}: .*100 megapixels"):
        count_frames(tmp_path / f"huge{suffix}")


def test_an_overlong_run_is_refused_from_its_header(tmp_path):
    path = dicom(tmp_path / "run", grey_picture()[None].astype(np.uint16), claimed_shape=(600, 1024, 1024))
    with pytest.raises(InputError, match=r"run: 600 frames .* 500 MB"):
        count_frames(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address space limit")
def test_refusal_works_under_a_memory_cap_and_without_torch(tmp_path):
    for suffix in (".png", ".tif", ".dcm"):
        claim_size(tmp_path / f"huge{suffix}", 60_000)
    script = """
import pathlib, resource, sys, pydicom, imagecodecs, tifffile
from nnunetv2_swinmamba import errors
from nnunetv2_swinmamba.files import images
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        images.read_image(path)
    except errors.InputError as error:
        print(error)
assert "torch" not in sys.modules
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).count(b"100 megapixels") == 3


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float64])
def test_an_array_gets_the_form_of_a_file(dtype, channels):
    planes = [grey_picture()] * (1 if channels < 3 else 3) + [np.full((40, 56), 255)] * (channels % 2 == 0)
    assert_same(canonical_image(np.dstack(planes).astype(dtype)), grey_picture())


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 40, 56)), "shape"),
        (np.zeros(5), "shape"),
        (np.zeros((0, 5)), "shape"),
        (np.full((5, 5), np.inf), "infinite"),
        (np.zeros((5, 5), complex), "real numbers"),
        (np.broadcast_to(np.uint8(0), (10_001, 10_000)), "100 megapixels"),
    ],
)
def test_a_bad_array_is_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        canonical_image(array)


def test_channels_and_display():
    grey, colour = grey_picture(), colour_picture()
    assert_same(to_channels(grey, 3), np.stack([grey] * 3))
    assert_same(to_channels(colour, 3), colour.transpose(2, 0, 1))
    assert np.abs(to_channels(colour, 1) - colour @ [0.299, 0.587, 0.114]).max() < 0.501
    assert_same(to_display(grey.astype(np.uint16) * 257), np.dstack([grey] * 3))
    with pytest.raises(InputError, match="2 channels"):
        to_channels(grey, 2)
