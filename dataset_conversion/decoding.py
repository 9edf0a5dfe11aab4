"""From a file to its frames, with the values as stored and the orientation that a viewer shows.

A frame is (H, W) or (H, W, C), where C counts grey or red, green and blue, and then alpha.
Content decides the format, not the extension. Sizes are checked from the header, before decoding.
"""

import mmap
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from dataset_conversion.errors import InputError

MAX_PIXELS = 100_000_000
MAX_CINE_BYTES = 500_000_000  # SimpleITK decodes a DICOM run whole, and briefly holds up to six copies

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEADER_BYTES = 132
_DICOM_COMPRESSED_PIXELS = b"\xe0\x7f\x10\0OB\0\0\xff\xff\xff\xff"
_DICOM_SEQUENCE_END = b"\xfe\xff\xdd\xe0\0\0\0\0"


class Frames(NamedTuple):
    length: int
    arrays: Iterator[np.ndarray]


@contextmanager
def open_frames(path: Path) -> Iterator[Frames]:
    """Any InputError or decoder failure inside the block leaves it as an InputError that names the file."""
    try:
        with _decoder(path) as frames:
            yield frames
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: is over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path}: is damaged, or not a JPEG, PNG, TIFF, BMP, GIF, PGM, PPM, WebP or DICOM image"
        ) from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except MemoryError:
        raise
    except Exception as error:  # decoders raise nearly any type on broken bytes
        cause = str(error).strip().rpartition("\n")[2]
        raise InputError(f"{path}: is truncated, damaged or of an unsupported kind ({cause})") from error


def only_frame(frames: Frames) -> np.ndarray:
    if frames.length != 1:
        raise InputError(
            f"holds {frames.length} frames where one is expected; `swinmamba convert images` splits a run"
        )
    return next(frames.arrays)


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{width}×{height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")


def has_image_signature(path: Path) -> bool:
    header = _header(path)
    return _is_dicom(header) or header.startswith((*_TIFF_SIGNATURES, b"\x89PNG", b"\xff\xd8\xff", b"GIF8"))


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _is_dicom(header: bytes) -> bool:
    # Old equipment leaves out the preamble and starts with an element of group 2 or 8.
    return header[128:] == b"DICM" or (header[:2] in (b"\x02\0", b"\x08\0") and header[3:4] == b"\0")


def _decoder(path: Path) -> AbstractContextManager[Frames]:
    header = _header(path)
    if _is_dicom(header):
        return _open_dicom(path)
    return _open_tiff(path) if header.startswith(_TIFF_SIGNATURES) else _open_with_pillow(path, header)


def _upright(frame: np.ndarray, exif_orientation: int) -> np.ndarray:
    if exif_orientation in (5, 6, 7, 8):
        frame = frame.swapaxes(0, 1)
    if exif_orientation in (2, 3, 6, 7):
        frame = frame[:, ::-1]
    return frame[::-1] if exif_orientation in (3, 4, 7, 8) else frame


@contextmanager
def _open_with_pillow(path: Path, header: bytes) -> Iterator[Frames]:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(path, formats=_PILLOW_FORMATS)

    def frame(index: int) -> np.ndarray:
        image.seek(index)
        check_size(image.height, image.width)
        # Pillow cuts 16-bit colour to 8 bits, which leaves 4 of a 12-bit picture.
        if image.format == "PNG" and header[24] == 16:
            pixels = imagecodecs.png_decode(path.read_bytes())
        elif header[:2] in (b"P2", b"P3", b"P5", b"P6"):
            pixels = _netpbm_pixels(path, image, is_text=header[:2] in (b"P2", b"P3"))
        elif image.mode in ("P", "PA", "CMYK"):
            pixels = np.asarray(image.convert("RGBA"))
        else:
            pixels = np.asarray(image.convert("L") if image.mode == "1" else image)
        return _upright(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))

    with image:
        check_size(image.height, image.width)
        # A camera JPEG's further pictures are previews.
        length = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        yield Frames(length, map(frame, range(length)))


def _netpbm_pixels(path: Path, image: ImageFile.ImageFile, *, is_text: bool) -> np.ndarray:
    """Pillow would rescale deep values, and parse text ten times slower."""
    tile = image.tile[0]
    maximum = tile.args[-1] if isinstance(tile.args, tuple) else None  # None: there is nothing to rescale
    if maximum is None or maximum < 255:
        return np.asarray(image)
    shape = (image.height, image.width, len(image.getbands()))
    data = path.read_bytes()[tile.offset :]
    values = (
        np.fromstring(re.sub(rb"#.*", b"", data), np.uint16, sep=" ")
        if is_text
        else np.frombuffer(data, ">u2")
    )
    return values[: np.prod(shape)].reshape(shape).astype(np.min_scalar_type(maximum))


@contextmanager
def _open_tiff(path: Path) -> Iterator[Frames]:
    with tifffile.TiffFile(path) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)]
        if not pages or _promises_more_pages(tiff):
            raise InputError("is truncated or damaged (pages are missing)")
        for page in pages:
            check_size(page.imagelength, page.imagewidth)
            if page.imagedepth > 1 or page.samplesperpixel > 5:
                raise InputError(f"holds an array of shape {page.shape}, not a grey or colour picture")
        yield Frames(len(pages), map(_tiff_frame, pages))


def _promises_more_pages(tiff: tifffile.TiffFile) -> bool:
    """tifffile only logs a broken chain of pages. A whole one ends in a zero offset."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    last_offset = tiff.filehandle.read(tiff.tiff.offsetsize)
    return last_offset != bytes(tiff.tiff.offsetsize) or tiff.series[0].is_truncated


def _tiff_frame(page: tifffile.TiffPage) -> np.ndarray:
    kinds = tifffile.PHOTOMETRIC
    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    white = 1.0 if pixels.dtype.kind == "f" else 2**page.bitspersample - 1
    is_jpeg_colour = page.photometric == kinds.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
    if page.photometric == kinds.PALETTE and page.colormap is not None:
        palette = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        pixels = palette.astype(np.uint8)[np.atleast_3d(pixels)[..., 0].astype(np.uint16)]
    elif page.photometric == kinds.MINISWHITE:
        pixels = ~pixels if pixels.dtype == bool else white - pixels
    elif page.photometric == kinds.SEPARATED:
        paper = (white - pixels[..., :3]) * (1 - pixels[..., 3:4] / np.float32(white))
        pixels = paper if pixels.dtype.kind == "f" else np.rint(paper).astype(pixels.dtype)
    elif page.photometric not in (kinds.MINISBLACK, kinds.RGB) and not is_jpeg_colour:
        raise InputError(f"is in the colour space {kinds(page.photometric).name}; save it as RGB or grey")
    return _upright(pixels, page.tags.valueof("Orientation", 1))


def _compressed_pixels_break_off(path: Path) -> bool:
    """On such a file, SimpleITK allocates gigabytes and may make up the missing frames."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.rfind(_DICOM_COMPRESSED_PIXELS) > data.rfind(_DICOM_SEQUENCE_END)


@contextmanager
def _open_dicom(path: Path) -> Iterator[Frames]:
    import SimpleITK as sitk  # slow to load, and most runs meet no DICOM

    if _compressed_pixels_break_off(path):
        raise InputError("is truncated or damaged (its compressed frames break off)")
    reader = sitk.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    width, height, length = reader.GetSize()
    check_size(height, width)
    sample_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    if width * height * length * reader.GetNumberOfComponents() * sample_bytes > MAX_CINE_BYTES:
        raise InputError(
            f"{length} frames of {width}×{height} pixels are over the limit of "
            f"{MAX_CINE_BYTES // 10**6} MB for one DICOM run; export it in parts"
        )

    def arrays() -> Iterator[np.ndarray]:
        run = reader.Execute()  # ITK inverts MONOCHROME1 and applies palettes
        for frame in sitk.GetArrayViewFromImage(run):
            yield frame.copy()

    yield Frames(length, arrays())
