"""The pictures of a results folder: the mask over the image, and the centre lines."""

import io
import zlib
from collections.abc import Iterable, Sequence
from itertools import cycle

import imagecodecs
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from nnunetv2_swinmamba.results.records import OVERLAYS, Frame
from nnunetv2_swinmamba.vessels.anatomy import ARTERY, UNSURE, VEIN, Anatomy
from nnunetv2_swinmamba.vessels.equivalents import ZONE
from nnunetv2_swinmamba.vessels.features.retina import disc_of
from nnunetv2_swinmamba.vessels.measurement import Measurements

Colour = tuple[int, int, int]

# The two pictures stand side by side, so no colour here has two meanings. The classes take theirs in turn.
_CLASSES = ((0, 255, 255), (255, 140, 0), (190, 255, 0), (0, 140, 130), (255, 205, 225), (150, 0, 90))
_ADDED = (255, 0, 255)
_VESSELS = {ARTERY: (255, 0, 0), VEIN: (0, 80, 255), UNSURE: (0, 220, 0)}
_USED = (255, 255, 0)
_DISC = (255, 255, 255)
_ZONE = (200, 180, 255)
_FOVEA = (140, 255, 200)
_AVASCULAR = (255, 100, 150)
_UNGRADABLE = (150, 150, 150)
_CALIBRES = ((120, 70, 30), (210, 150, 85), (255, 235, 185))  # from a third of the mean to three times it
_NO_CALIBRE = (85, 115, 140)
_JUNCTION = (165, 90, 255)
_MASK = (50, 50, 50)

_OPACITY = 0.65
_SMALL_SIDE = 1024  # roughly, since shrinking by a whole number is several times faster
_JPEG_QUALITY = 80
_STROKES_ACROSS = 500  # an outline is this many times thinner than its picture is wide
_CROSS = 8  # strokes, as is the gap in a hatching
_CALIBRE_RANGE = 3
_CALIBRE_SHADES = 65
_CENTRE_LINES_SIDE = 1200
_LINE_WIDTH = 3
_JUNCTION_RADIUS = 8
_JUNCTION_CORNERS = {"bifurcation": 3, "crossing": 4, "complex": 16}


def legend_of(classes: Sequence[str], frame: Frame) -> dict[str, Colour]:
    """What the colours in a frame's pictures mean."""
    legend: dict[str, Colour] = {}
    layers = frame.layer_digests
    if any(each in frame.products for each in OVERLAYS.values()):
        if "artery_vein" in layers:
            legend |= {"artery": _VESSELS[ARTERY], "vein": _VESSELS[VEIN], "both or unsure": _VESSELS[UNSURE]}
        else:
            legend |= zip(classes, cycle(_CLASSES))
        marks = (
            ("added by the connection step", _ADDED, frame.added),
            ("optic disc", _DISC, "disc" in layers),
            ("measuring zone", _ZONE, "disc" in layers),
            ("used for CRAE or CRVE", _USED, any("crae" in row for row in frame.measurements)),
            ("fovea", _FOVEA, frame.fovea),
            ("avascular zone", _AVASCULAR, "avascular_zone" in layers),
            ("hatched: not gradable", _UNGRADABLE, frame.ungradable),
        )
        legend |= {meaning: colour for meaning, colour, is_there in marks if is_there}
    if "centre_lines" in frame.products:
        legend |= zip(("a third of the mean calibre", "the mean", "three times it"), _CALIBRES, strict=True)
        legend |= {"no calibre": _NO_CALIBRE, "△ bifurcation, □ crossing, ○ complex": _JUNCTION}
    return legend


def overlay(
    image: np.ndarray | None,
    labels: np.ndarray,
    added: np.ndarray | None,
    is_small: bool = False,
    anatomy: Anatomy | None = None,
    measured: Iterable[Measurements] = (),
) -> Image.Image:
    """The classes in their colours, and the anatomy, over a canonical image or over black."""
    anatomy = anatomy or Anatomy()
    shrink = max(1, round(max(labels.shape) / _SMALL_SIDE)) if is_small else 1
    ground = np.zeros(labels.shape, np.uint8) if image is None else image
    picture = Image.fromarray(ground if ground.dtype == np.uint8 else (ground >> 8).astype(np.uint8))
    picture = picture.reduce(shrink)
    colours = dict(zip(range(1, int(labels.max()) + 1), cycle(_CLASSES)))
    if anatomy.artery_vein is not None:
        labels = anatomy.artery_vein
        colours = _VESSELS
        picture = picture.convert("L")  # red would not show on a fundus
    picture = picture.convert("RGB")
    for number, colour in colours.items():
        cover = Image.fromarray((labels == number) * np.uint8(255 * _OPACITY)).reduce(shrink)
        picture.paste(colour, mask=cover)
    if added is not None:  # a bridge is one pixel wide, and would fade
        bridges = Image.fromarray(added * np.uint8(255)).reduce(shrink)
        picture.paste(_ADDED, mask=bridges.point(lambda share: 255 * bool(share)))
    _draw_anatomy(picture, shrink, anatomy, measured)
    return picture


def _draw_anatomy(
    picture: Image.Image, shrink: int, anatomy: Anatomy, measured: Iterable[Measurements]
) -> None:
    stroke = max(1, round(max(picture.size) / _STROKES_ACROSS))
    pen = ImageDraw.Draw(picture)
    if anatomy.gradable is not None:
        left_out = ~anatomy.gradable[::shrink, ::shrink]
        hatching = np.equal.outer(*(np.arange(side) % (_CROSS * stroke) for side in left_out.shape))
        picture.paste(_UNGRADABLE, mask=Image.fromarray(left_out & hatching))
    for region, colour in ((anatomy.disc, _DISC), (anatomy.avascular_zone, _AVASCULAR)):
        if region is not None:
            small = region[::shrink, ::shrink]
            edge = small & ~ndimage.binary_erosion(small, iterations=stroke, mask=small)
            picture.paste(colour, mask=Image.fromarray(edge))
    if anatomy.fovea:
        y, x = np.divide(anatomy.fovea, shrink)
        pen.line((x - _CROSS * stroke, y, x + _CROSS * stroke, y), _FOVEA, stroke)
        pen.line((x, y - _CROSS * stroke, x, y + _CROSS * stroke), _FOVEA, stroke)
    if anatomy.disc is None or not (disc := disc_of(anatomy.disc)):
        return
    inner, outer = np.multiply(ZONE, disc.diameter)
    for radius in (inner, outer):
        pen.circle((disc.column / shrink, disc.row / shrink), radius / shrink, outline=_ZONE, width=stroke)
    for each in measured:
        for row, line in zip(each.segments, each.centre_lines, strict=True):
            if row.get("in_equivalent"):
                distances = np.hypot(*(line - (disc.row, disc.column)).T)
                for x, y in line[(distances >= inner) & (distances <= outer), ::-1] / shrink:
                    pen.circle((x, y), stroke / 2, _USED)


def centre_lines(labels: np.ndarray, measured: Iterable[Measurements]) -> Image.Image:
    """Over the mask alone, so that it shows nothing of the image."""
    zoom = _CENTRE_LINES_SIDE / max(labels.shape)
    width, height = (max(1, round(zoom * side)) for side in labels.shape[::-1])
    picture = Image.fromarray((labels > 0).view(np.uint8)).resize((width, height), Image.Resampling.NEAREST)
    picture.putpalette([0, 0, 0, *_MASK])
    pen = ImageDraw.Draw(picture)
    places = np.linspace(0, len(_CALIBRES) - 1, _CALIBRE_SHADES)
    channels = [np.interp(places, range(len(channel)), channel) for channel in np.transpose(_CALIBRES)]
    shades = list(map(tuple, np.rint(channels).astype(int).T.tolist()))
    for each in measured:
        for row, line in zip(each.segments, each.centre_lines, strict=True):
            colour = _NO_CALIBRE
            if row["calibre"]:
                place = (1 + np.log(row["calibre"] / each.image["calibre"]) / np.log(_CALIBRE_RANGE)) / 2
                colour = shades[round(min(max(place, 0), 1) * (_CALIBRE_SHADES - 1))]
            corners = sparser(line, _LINE_WIDTH / zoom)
            pen.line((zoom * corners).ravel().tolist(), colour, _LINE_WIDTH)
        for row in each.junctions:
            centre = zoom * (row["column"] + 0.5), zoom * (row["row"] + 0.5)
            corner_count = _JUNCTION_CORNERS[row["kind"]]
            pen.regular_polygon((centre, _JUNCTION_RADIUS), corner_count, outline=_JUNCTION, width=2)
    return picture


def sparser(line: np.ndarray, step: float) -> np.ndarray:
    """A centre line with points about so many pixels apart, as x and y from the picture's corner."""
    return np.concatenate([line[: -1 : max(1, round(step))], line[-1:]])[:, ::-1] + 0.5


def encoded(picture: Image.Image, path: str) -> bytes:
    """As the path's ending asks."""
    content = io.BytesIO()
    if path.endswith(".jpg"):
        picture.save(content, "JPEG", quality=_JPEG_QUALITY)
    else:
        picture.save(content, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return content.getvalue()


def mask_as_png(mask: np.ndarray) -> bytes:
    """These settings suit long runs of one value: a third of Pillow's time, and half its size."""
    png = imagecodecs.PNG
    return bytes(imagecodecs.png_encode(mask, level=1, filter=png.FILTER.UP, strategy=png.STRATEGY.RLE))
