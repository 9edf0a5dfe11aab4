import struct

import numpy as np
import pytest
import tifffile
from saved_forms import grey_picture

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import read_frames


def imagej(path, shape, **metadata):
    pixels = grey_picture(shape=shape)
    tifffile.imwrite(path, pixels, imagej=True, metadata=metadata)
    return pixels


def test_a_composite_over_time_gives_a_colour_frame_for_each_moment(tmp_path):
    pixels = imagej(tmp_path / "a.tif", (2, 3, 8, 9), axes="TCYX", mode="composite")
    np.testing.assert_array_equal(list(read_frames(tmp_path / "a.tif")), pixels.transpose(0, 2, 3, 1))


def test_a_stack_saved_without_axes_gives_its_frames(tmp_path):
    pixels = imagej(tmp_path / "a.tif", (5, 8, 9))
    np.testing.assert_array_equal(list(read_frames(tmp_path / "a.tif")), pixels)


@pytest.mark.parametrize(
    ("channels", "mode", "cause"),
    [(2, "composite", "composite of 2 channels"), (3, "grayscale", "colours or frames")],
)
def test_channels_that_are_not_plainly_colours_are_refused(tmp_path, channels, mode, cause):
    imagej(tmp_path / "a.tif", (channels, 8, 9), axes="CYX", mode=mode)
    with pytest.raises(InputError, match=cause):
        list(read_frames(tmp_path / "a.tif"))


@pytest.mark.parametrize("pages", [1, 3, 150])
def test_pages_that_form_a_loop_are_refused(tmp_path, pages):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, grey_picture(shape=(pages, 8, 9)), photometric="minisblack")
    with tifffile.TiffFile(path) as tiff:
        first, last_link = tiff.pages[0].offset, tiff.pages.next_page_offset
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, last_link, first)
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        list(read_frames(path))
