"""JPEG, PNG, BMP, GIF, PGM, PPM and WebP."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats.frames import (
    OVER_THE_LIMIT,
    Frames,
    check_size,
    known_orientation,
    upright,
    upright_shape,
)
from nnunetv2_swinmamba.files.geometry import Geometry

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP")
_MODES_OF_PLAIN_VALUES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16L", "I;16B", "I;16N", "F")
_PNG_BIT_DEPTH_AT = 24  # bytes into the file
_NETPBM_GAP = rb"(?:\s|#.*\n)+"
_NETPBM_HEADER = re.compile(rb"P(?P<kind>[2356])(?:%s\d+){2}%s(?P<white>\d+)\s" % (_NETPBM_GAP, _NETPBM_GAP))
_NETPBM_TEXT_KINDS = (b"2", b"3")


@contextmanager
def open_with_pillow(path: Path) -> Iterator[Frames]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(OVER_THE_LIMIT) from error
    except UnidentifiedImageError as error:
        raise InputError(
            "is damaged, or not a JPEG, PNG, TIFF, BMP, GIF, PGM, PPM, WebP, DICOM, NIfTI or NRRD image"
        ) from error

    def frame(index: int) -> np.ndarray:
        image.seek(index)
        check_size(image.height, image.width)
        deep = _deep_pixels(path, image)
        return pixels_of(image) if deep is None else upright(deep, _orientation(image))

    with image:
        check_size(image.height, image.width)
        # A camera JPEG's further pictures are previews.
        length = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        orientation = _orientation(image)
        shape = upright_shape(length, image.height, image.width, orientation)
        yield Frames(Geometry(shape, orientation=orientation), map(frame, range(length)))


def pixels_of(image: Image.Image) -> np.ndarray:
    """An open picture as a frame: colours in place of palette indices or inks, and upright."""
    plain = image
    if image.mode not in _MODES_OF_PLAIN_VALUES:
        plain = image.convert("L" if image.mode == "1" else "RGBA")
    return upright(np.asarray(plain), _orientation(image))


def _orientation(image: Image.Image) -> int:
    # PNG's own method decodes all pixels, to look for a tag where the standard allows none.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return known_orientation(orientation)


def _deep_pixels(path: Path, image: Image.Image) -> np.ndarray | None:
    """The stored values, where Pillow would change them. It cuts colour to 8 bits, and rescales PGM."""
    if image.format == "PNG" and (data := path.read_bytes())[_PNG_BIT_DEPTH_AT] == 16:
        import imagecodecs

        return imagecodecs.png_decode(data)
    if image.format == "PPM" and (header := _NETPBM_HEADER.match(data := path.read_bytes())):
        white = int(header["white"])
        body = data[header.end() :]
        if white >= 255 and header["kind"] in _NETPBM_TEXT_KINDS:  # also ten times faster than Pillow
            values = np.fromstring(re.sub(rb"#.*", b"", body), np.uint16, sep=" ")
        elif white > 255:
            values = np.frombuffer(body, ">u2")
        else:
            return None
        shape = image.height, image.width, len(image.getbands())
        return values[: np.prod(shape)].reshape(shape).astype(np.min_scalar_type(white))
    return None
