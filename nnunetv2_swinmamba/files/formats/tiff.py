"""TIFF, including the stacks and composites of ImageJ and OME."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats.frames import (
    Frames,
    check_size,
    inverted,
    is_transposed,
    known_orientation,
    upright,
    upright_shape,
)
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.spacing import Spacing, millimetres_in, stated_length

_MOST_SAMPLES = 5  # four inks and alpha
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_SAVE_AS_RGB = "save it as RGB or grey"


@contextmanager
def open_tiff(path: Path) -> Iterator[Frames]:
    with tifffile.TiffFile(path) as tiff:
        pages = [page for page in _all_pages(tiff) if not (page.is_reduced or page.is_mask)]
        if not pages or _promises_more_pages(tiff):
            raise InputError("is truncated or damaged (pages are missing)")
        for page in pages:
            check_size(page.imagelength, page.imagewidth)
            if page.imagedepth > 1 or page.samplesperpixel > _MOST_SAMPLES:
                raise InputError(f"holds an array of shape {page.shape}, not a grey or colour picture")
        if _has_a_page_for_each_channel(tiff):
            colours = _pages_by_colour(tiff)
            frames = (np.dstack([_frame(pages[i]) for i in rgb]) for rgb in colours)
            yield Frames(_geometry(tiff, pages[0], len(colours)), frames)
        else:
            yield Frames(_geometry(tiff, pages[0], len(pages)), map(_frame, pages))


def _geometry(tiff: TiffFile, first: TiffPage, length: int) -> Geometry:
    orientation = known_orientation(first.tags.valueof("Orientation"))
    shape = upright_shape(length, first.imagelength, first.imagewidth, orientation)
    across, down, onward = _ome_sides(tiff) if tiff.ome_metadata else _imagej_sides(tiff)
    if is_transposed(orientation):
        across, down = down, across
    return Geometry(shape, Spacing.stated(down, across), stated_length(onward), orientation=orientation)


def _ome_sides(tiff: TiffFile) -> list[float]:
    """Millimetres along x, y and z. A file whose metadata lies in a companion file has none."""
    images = tifffile.xml2dict(tiff.ome_metadata or "")["OME"].get("Image", {})
    pixels = (images[0] if isinstance(images, list) else images).get("Pixels", {})
    sides = (f"PhysicalSize{axis}" for axis in "XYZ")
    return [pixels.get(side, math.nan) * millimetres_in(pixels.get(f"{side}Unit", "µm")) for side in sides]


def _imagej_sides(tiff: TiffFile) -> list[float]:
    """Millimetres along x, y and z. The resolution of any other TIFF is for printing."""
    metadata = tiff.imagej_metadata or {}
    sides = [1 / (pixels or math.nan) for pixels in tiff.pages.first.resolution]
    sides.append(metadata.get("spacing", math.nan))
    units = (metadata.get(key, metadata.get("unit")) for key in ("unit", "yunit", "zunit"))
    return [side * millimetres_in(str(unit)) for side, unit in zip(sides, units, strict=True)]


def _all_pages(tiff: TiffFile) -> list[TiffPage]:
    pages: dict[int, TiffPage] = {}
    for page in tiff.pages:
        if page.offset in pages:
            raise InputError("is damaged (its pages form a loop)")
        pages[page.offset] = page.aspage()
    return list(pages.values())


def _promises_more_pages(tiff: TiffFile) -> bool:
    """tifffile only logs a broken chain of pages. A whole one ends in a zero offset."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    last_offset = tiff.filehandle.read(tiff.tiff.offsetsize)
    return last_offset != bytes(tiff.tiff.offsetsize) or tiff.series[0].is_truncated


def _has_a_page_for_each_channel(tiff: TiffFile) -> bool:
    channels = tiff.series[0].sizes.get("channel", 1)
    if channels == 1 or tiff.series[0].keyframe.samplesperpixel > 1:
        return False
    if (tiff.imagej_metadata or {}).get("mode") != "grayscale":
        return True
    # That is also how tifffile saves a plain stack for ImageJ, unless it is told the axes.
    if channels == 3:
        raise InputError(
            "holds three grey channels, which may be colours or frames. In ImageJ, use Make Composite for "
            "colours, or Properties to make them frames"
        )
    return False


def _pages_by_colour(tiff: TiffFile) -> np.ndarray:
    """(frames, 3): the numbers of each frame's red, green and blue page."""
    series = tiff.series[0]
    channels = series.sizes["channel"]
    if channels != 3 or len(tiff.series) > 1:
        raise InputError(f"is a composite of {channels} channels or of several pictures; {_SAVE_AS_RGB}")
    numbers = np.arange(len(series)).reshape(series.shape[:-2])
    by_channel = np.moveaxis(numbers, series.axes.index("C"), -1).reshape(-1, 3)
    tables = (tiff.imagej_metadata or {}).get("LUTs")
    if tables is None:
        return by_channel
    shown_in = np.array([table[:, -1] > 0 for table in tables])  # (channel, colour)
    if not (shown_in.sum(0) == 1).all() or not (shown_in.sum(1) == 1).all():
        raise InputError(f"is a composite whose channels are not red, green and blue; {_SAVE_AS_RGB}")
    return by_channel[:, shown_in.argmax(0)]


def _frame(page: TiffPage) -> np.ndarray:
    samples = page.asarray(maxworkers=1)
    samples = np.atleast_3d(np.moveaxis(samples, 0, -1) if page.axes.startswith("S") else samples)
    pixels = _grey_or_colour(page, samples)
    if page.extrasamples and page.extrasamples[0] in _ALPHAS and page.photometric != PHOTOMETRIC.PALETTE:
        pixels = np.dstack([pixels, samples[..., -len(page.extrasamples)]])
    return upright(pixels, page.tags.valueof("Orientation", 1))


def _grey_or_colour(page: TiffPage, samples: np.ndarray) -> np.ndarray:
    kind = page.photometric
    if kind == PHOTOMETRIC.MINISBLACK:
        return samples[..., 0]
    if kind == PHOTOMETRIC.MINISWHITE:
        return inverted(samples[..., 0], page.bitspersample)
    if kind == PHOTOMETRIC.RGB or (kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG):
        return samples[..., :3]  # the JPEG decoder has made it RGB
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        return palette.astype(np.uint8)[samples[..., 0].astype(np.uint16)]
    if kind == PHOTOMETRIC.SEPARATED:
        white = 1.0 if samples.dtype.kind == "f" else 2**page.bitspersample - 1
        inks = samples[..., :3]
        black = samples[..., 3:4]
        paper = (white - inks) * (1 - black / np.float32(white))
        return paper if samples.dtype.kind == "f" else np.rint(paper).astype(samples.dtype)
    raise InputError(f"is in the colour space {PHOTOMETRIC(kind).name}; {_SAVE_AS_RGB}")
